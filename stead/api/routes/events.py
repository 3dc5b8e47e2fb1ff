"""A run's events, as pages or as a stream."""

import time
from typing import Annotated, Literal

from fastapi import APIRouter, Header, Query, Request, Response

from stead.api import streams
from stead.api.backend import Back, Cursor, Limit, Who, position
from stead.api.event_schemas import EventPage
from stead.api.listing import During, Numbered, TenantFilter, read_page
from stead.api.routing import Route
from stead.core.errors import Invalid
from stead.store import runs, views
from stead.store.time_range import ALL_TIME

router = APIRouter(prefix="/v1/runs", tags=["runs"], route_class=Route)

_FRAME = {
    "type": "object",
    "required": ["data"],
    "properties": {"id": {"type": "string"}, "data": {"type": "string", "contentMediaType": "application/json"}},
    "description": "One frame. Its `data` is an event, or a preview, which has no `seq`.",
}
_STREAM = {"schema": _FRAME}


@router.get("/{run_id}/events", response_model=EventPage, responses={200: {"content": {streams.MEDIA_TYPE: _STREAM}}})
async def list_events(
    run_id: str,
    back: Back,
    who: Who,
    request: Request,
    tenant: TenantFilter,
    during: During,
    view: Literal["trace", "messages"] = "trace",
    cursor: Cursor = None,
    last_event_id: Annotated[str, Header(pattern="^[0-9]{0,18}$", description="As `cursor`, which it overrides.")] = "",
    limit: Limit = 1000,
    wait: Annotated[float, Query(ge=0, le=3600, description="With no such event yet, wait this long for one.")] = 0,
) -> Response:
    """The trace, oldest first. `view=messages` gives only what the user and the agent said to each other.

    `cursor` is the `seq` to go on after. With `Accept: text/event-stream`, as Server-Sent Events until the run ends.
    """
    who.require("submit", "review")
    after = position(last_event_id or cursor, 0)
    messages = view == "messages"

    async def fetch(start: int, count: int) -> Numbered:
        async with back.db.connection() as connection:
            found = await views.events(connection, run_id, start, count, messages, during)
        return [(event.seq, event) for event in found]

    deadline = time.monotonic() + wait
    while True:
        async with back.db.connection() as connection:
            run = await runs.get(connection, run_id, tenant)
        if streams.MEDIA_TYPE in request.headers.get("accept", "").lower():
            if during != ALL_TIME:
                raise Invalid("A stream takes no `since` or `until`. Start it from a `cursor`.")
            return streams.Stream(back, request, run_id, after, messages)
        ready = not wait or run.ended_at or await fetch(after, 1)
        if ready or not await back.watch.for_event(run_id, run.event_seq, deadline):
            return await read_page(fetch, after, limit)
