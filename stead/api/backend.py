"""What every route depends on: the backend, the caller, and the common parameters."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Generic, TypeVar

from fastapi import Depends, Header, Query, Request
from fastapi.security import HTTPBearer
from pydantic import AfterValidator, BaseModel

from stead.api import agent_limits
from stead.api.gateway import privacy
from stead.api.watch import Watch
from stead.core.policy import Caller
from stead.core.records import Run
from stead.identity.sign_on import SignOn
from stead.settings import Settings
from stead.slack.presses import Presses
from stead.store import views
from stead.store.database import Database
from stead.store.keys import TENANT_PATTERN
from stead.temporal import Temporal

Item = TypeVar("Item")

_CURSOR = r"^[0-9]{1,18}$"


@dataclass(frozen=True)
class Backend:
    settings: Settings
    db: Database
    temporal: Temporal
    watch: Watch
    sign_on: SignOn | None = None
    slack: Presses | None = None

    @cached_property
    def quick_watch(self) -> Watch:
        """For the first moments of a gateway's call, when every millisecond adds to the caller's own."""
        return Watch(self.db, interval=0.004)

    async def run(self, run_id: str, tenant: str | None = None) -> Run:
        return self.linked(await views.run(self.db, run_id, tenant))

    def linked(self, run: Run) -> Run:
        """Add the run's link to Temporal's web UI."""
        run.temporal_url = self.temporal.url(run.id)
        return run


class Page(BaseModel, Generic[Item]):
    items: list[Item]
    next: str | None = None

    @classmethod
    def of(cls, found: list[tuple[int, Item]], limit: int) -> "Page[Item]":
        """Make a page from items with their positions. `found` has one more than `limit` if another page follows."""
        items = [item for _, item in found[:limit]]
        if len(found) <= limit:
            return cls(items=items, next=None)
        last_position, _ = found[limit - 1]
        return cls(items=items, next=str(last_position))


def position(cursor: str | None, start: int) -> int:
    return start if cursor is None else int(cursor)


def _cursor(text: str | None) -> str | None:
    if text is not None and not re.fullmatch(_CURSOR, text):
        raise ValueError("pass the `next` of an earlier page")
    return text


async def _backend(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


async def _caller(request: Request, _: Annotated[object, Depends(HTTPBearer(auto_error=False))]) -> Caller:
    """Return the caller that the guard authenticated. The scheme is named here only for the OpenAPI document."""
    caller: Caller = request.state.caller
    if caller.agents is not None:
        async with request.app.state.backend.db.connection() as connection:
            await agent_limits.check(connection, caller, request.scope["route"].name, request.path_params)
    if caller.only_calls_of and request.path_params.keys() & {"run_id", "review_id"}:
        async with request.app.state.backend.db.connection() as connection:
            await privacy.check(connection, caller, request.path_params)
    return caller


Back = Annotated[Backend, Depends(_backend)]
Who = Annotated[Caller, Depends(_caller)]
Limit = Annotated[int, Query(ge=1, le=1000)]
Cursor = Annotated[
    str | None,
    Query(description="The `next` of an earlier page.", json_schema_extra={"pattern": _CURSOR}),
    AfterValidator(_cursor),
]
OtherTenant = Annotated[
    str | None, Query(pattern=TENANT_PATTERN, description="For the operator. By default, the key's.")
]
IdempotencyKey = Annotated[str | None, Header(min_length=1, max_length=255)]
