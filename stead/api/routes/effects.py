"""The ledger, across runs."""

from collections.abc import AsyncIterator
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse

from stead.api import identity
from stead.api.backend import Back, Cursor, Limit, Page, Who, position
from stead.api.listing import NEWEST, During, TenantFilter, read_page
from stead.api.routing import Route
from stead.core import ledger_csv
from stead.core.incidents import LedgerEffect
from stead.core.records import Outcome
from stead.store import ledger
from stead.threads import off_loop

router = APIRouter(prefix="/v1/effects", tags=["records"], route_class=Route)

_ROWS_AT_ONCE = 500


@router.get("", response_model=Page[LedgerEffect], responses={200: {"content": {"text/csv": {}}}})
async def list_effects(
    back: Back,
    who: Who,
    request: Request,
    tenant: TenantFilter,
    during: During,
    tool: str | None = None,
    outcome: Outcome | None = None,
    agent: str | None = None,
    business_id: str | None = None,
    format: Annotated[Literal["json", "csv"], Query(description="CSV has every match, whatever `limit`.")] = "json",
    cursor: Cursor = None,
    limit: Limit = 100,
) -> Response:
    """Every write, newest first, with its time and its approvers."""
    filters = {"tenant": tenant, "tool": tool, "outcome": outcome, "agent": agent, "business_id": business_id}

    async def fetch(before: int, count: int) -> list[tuple[int, LedgerEffect]]:
        async with back.db.connection() as connection:
            return await ledger.search(connection, before, count, during, who.agents, who.only_calls_of, **filters)

    async def as_csv(batch: list[tuple[int, LedgerEffect]]) -> AsyncIterator[bytes]:
        """No connection is held between batches, so a slow reader costs Postgres nothing."""
        yield ledger_csv.header()
        while batch:
            yield await off_loop(ledger_csv.rows, [effect for _, effect in batch])
            if len(batch) < _ROWS_AT_ONCE:
                return
            await identity.require_still_valid(back, request)
            last_position, _ = batch[-1]
            batch = await fetch(last_position, _ROWS_AT_ONCE)

    start = position(cursor, NEWEST)
    if format == "json":
        return await read_page(fetch, start, limit)
    headers = {"Content-Disposition": 'attachment; filename="effects.csv"'}
    return StreamingResponse(as_csv(await fetch(start, _ROWS_AT_ONCE)), media_type="text/csv", headers=headers)
