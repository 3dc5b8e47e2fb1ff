"""What every list shares: its filters by tenant and time, and pages of a bounded size."""

import re
from collections.abc import Awaitable, Callable, Sequence
from datetime import UTC, datetime
from typing import Annotated, TypeVar

from fastapi import Depends, Query, Response
from pydantic import AwareDatetime, BaseModel, BeforeValidator, Field

from stead.api.backend import Page, Who, position
from stead.core.errors import NotFound
from stead.core.text import dumps
from stead.store.keys import TENANT_PATTERN
from stead.store.time_range import TimeRange
from stead.threads import off_loop

Item = TypeVar("Item")
Numbered = Sequence[tuple[int, BaseModel]]
"""Items, each with the cursor that goes on after it."""

NEWEST = 2**62
"""The position that a newest-first list starts from."""
PAGE_BYTES = 8_000_000
_BATCH = 64


def _rfc_3339(text: str) -> str:
    """Require an RFC 3339 time. Pydantic alone would take `since=7` for seven seconds after 1970."""
    if not re.fullmatch(r"\d{4}-\d\d-\d\d[Tt]\d\d:\d\d:\d\d(\.\d+)?([Zz]|[+-]\d\d:\d\d)", text):
        raise ValueError("give a time like 2027-01-31T09:00:00Z, with a + written as %2B")
    return text


Time = Annotated[
    AwareDatetime,
    Field(ge=datetime(1970, 1, 1, tzinfo=UTC), le=datetime(9000, 1, 1, tzinfo=UTC)),
    BeforeValidator(_rfc_3339),
]
SINCE = "Only items from this time on."
UNTIL = "Only items from before this time."


async def _time_range(
    since: Annotated[Time | None, Query(description=SINCE)] = None,
    until: Annotated[Time | None, Query(description=UNTIL)] = None,
) -> TimeRange:
    return TimeRange(since, until)


async def _tenant_filter(
    who: Who,
    tenant: Annotated[
        str | None, Query(pattern=TENANT_PATTERN, description="For the operator, who by default sees every tenant.")
    ] = None,
) -> str | None:
    """Return the one tenant to list, or None for all. The refusal is the same whether or not the tenant exists."""
    if tenant and who.scope not in (None, tenant):
        raise NotFound("There is no such tenant.")
    return tenant or who.scope


During = Annotated[TimeRange, Depends(_time_range)]
TenantFilter = Annotated[str | None, Depends(_tenant_filter)]
OptionalLimit = Annotated[int | None, Query(ge=1, le=1000, description="By default, all.")]


def page_of_list(items: list[Item], cursor: str | None, limit: int | None) -> Page[Item]:
    """Cut a page from a short list that has been read whole."""
    rest = list(enumerate(items, start=1))[position(cursor, 0) :]
    return Page.of(rest, limit or len(items))


async def read_page(fetch: Callable[[int, int], Awaitable[Numbered]], start: int, limit: int) -> Response:
    """Answer with up to `limit` items, and stop early at the one that takes the page past PAGE_BYTES.

    `fetch(position, count)` gives the items after a position. Others choose their size, so few are held at once.
    """
    documents: list[bytes] = []
    size = 0
    while True:
        count = min(_BATCH, limit + 1 - len(documents))
        batch = await fetch(start, count)
        for (cursor, _), document in zip(batch, await off_loop(_serialize, batch), strict=True):
            if len(documents) == limit or size > PAGE_BYTES:
                return _respond(documents, str(start))
            documents.append(document)
            size += len(document)
            start = cursor
        if len(batch) < count:
            return _respond(documents, None)


def _serialize(batch: Numbered) -> list[bytes]:
    return [item.model_dump_json().encode() for _, item in batch]


def _respond(documents: list[bytes], cursor: str | None) -> Response:
    body = b'{"items":[%b],"next":%b}' % (b",".join(documents), dumps(cursor).encode())
    return Response(body, media_type="application/json")
