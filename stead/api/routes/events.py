"""A run's events, as pages or as a stream."""

import time
from typing import Annotated, Literal

from fastapi import APIRouter, Header, Query, Request, Response

from stead.api import identity, streams
from stead.api.backend import Back, Backend, Cursor, Limit, Who, position
from stead.api.event_schemas import EventPage
from stead.api.listing import During, Numbered, TenantFilter, read_page
from stead.api.routing import Route
from stead.api.streams import Position, View
from stead.core.chat import SEQS_PER_RUN
from stead.core.errors import Invalid
from stead.store import chats, runs, views
from stead.store.runs import RunRow
from stead.store.time_range import ALL_TIME, TimeRange

router = APIRouter(prefix="/v1/runs", tags=["runs"], route_class=Route)

EventView = Literal["trace", "messages", "conversation"]
LastEventId = Annotated[str, Header(pattern="^[0-9]{0,18}$", description="As `cursor`, which it overrides.")]
Wait = Annotated[float, Query(ge=0, le=3600, description="With no such event yet, wait this long for one.")]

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
    view: EventView = "trace",
    cursor: Cursor = None,
    last_event_id: LastEventId = "",
    limit: Limit = 1000,
    wait: Wait = 0,
) -> Response:
    """The trace, oldest first. `view=messages` gives only what the user and the agent said to each other.

    `cursor` is the `seq` to go on after. With `Accept: text/event-stream`, as Server-Sent Events until the run ends.
    `view=conversation` gives the messages and confirmations of all the conversation's runs, and its stream has no end.
    """
    who.require("submit", "review")
    async with back.db.connection() as connection:
        run = await runs.get(connection, run_id, tenant)
    return await serve_events(back, request, run, view, position(last_event_id or cursor, 0), limit, wait, during)


async def serve_events(
    back: Backend, request: Request, run: RunRow, view: View, after: int, limit: int, wait: float, during: TimeRange
) -> Response:
    """Answer with a page or a stream. The caller has checked who may read the run."""
    if streams.MEDIA_TYPE in request.headers.get("accept", "").lower():
        if during != ALL_TIME:
            raise Invalid("A stream takes no `since` or `until`. Start it from a `cursor`.")
        return streams.Stream(back, request, await _start_of_stream(back, run, view, after))

    async def fetch(start: int, count: int) -> Numbered:
        async with back.db.connection() as connection:
            if view == "conversation":
                found = await chats.events_of_conversation(connection, run.conversation_id, start, count, during)
            elif view == "turn":
                found = await chats.events_of_run(connection, run.id, start, count, during)
            else:
                found = await views.events(connection, run.id, start, count, view == "messages", during)
        return [(event.seq, event) for event in found]

    deadline = time.monotonic() + wait
    while wait:
        async with back.db.connection() as connection:
            watched_id = await runs.latest_id(connection, run.conversation_id) if view == "conversation" else run.id
            watched = await runs.get(connection, watched_id)
        ready = (watched.ended_at and view != "conversation") or await fetch(after, 1)
        if ready or not await back.watch.for_event(watched.id, watched.event_seq, deadline):
            break
        await identity.require_still_valid(back, request)
    return await read_page(fetch, after, limit)


async def _start_of_stream(back: Backend, run: RunRow, view: View, after: int) -> Position:
    if view != "conversation":
        return Position(run.id, view, after)
    earlier_runs, seq = divmod(after, SEQS_PER_RUN)
    async with back.db.connection() as connection:
        run_ids = await chats.run_ids(connection, run.conversation_id) or [run.conversation_id]
    if earlier_runs >= len(run_ids):
        raise Invalid("cursor: the conversation has no such event. Pass the `seq` of one that it has sent.")
    return Position(run_ids[earlier_runs], view, seq, earlier_runs)
