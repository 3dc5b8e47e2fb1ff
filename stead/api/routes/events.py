"""A run's events, as pages or as a stream."""

import time
from typing import Annotated, Literal

from fastapi import APIRouter, Header, Query, Request

from stead.api import streams
from stead.api.backend import Back, Cursor, Limit, Page, Who, position
from stead.core.records import Event
from stead.store import runs, views

router = APIRouter(prefix="/v1/runs", tags=["runs"])

_FRAME = {
    "type": "object",
    "required": ["data"],
    "properties": {"id": {"type": "string"}, "data": {"type": "string", "contentMediaType": "application/json"}},
    "description": "One frame. Its `data` is an event, or a preview, which has no `seq`.",
}
_STREAM = {"schema": _FRAME}


@router.get("/{run_id}/events", response_model=Page[Event], responses={200: {"content": {streams.MEDIA_TYPE: _STREAM}}})
async def list_events(
    run_id: str,
    back: Back,
    who: Who,
    request: Request,
    view: Literal["trace", "messages"] = "trace",
    cursor: Cursor = None,
    last_event_id: Annotated[str, Header(pattern="^[0-9]{0,18}$", description="As `cursor`, which it overrides.")] = "",
    limit: Limit = 1000,
    wait: Annotated[float, Query(ge=0, le=3600, description="With no such event yet, wait this long for one.")] = 0,
) -> Page[Event] | streams.Stream:
    """The trace, oldest first. `view=messages` gives only what the user and the agent said to each other.

    `cursor` is the `seq` to go on after. With `Accept: text/event-stream`, as Server-Sent Events until the run ends.
    """
    who.require("submit", "review")
    after = position(last_event_id or cursor, 0)
    deadline = time.monotonic() + wait
    while True:
        async with back.db.connection() as connection:
            run = await runs.get(connection, run_id, who.scope)
            if streams.MEDIA_TYPE in request.headers.get("accept", "").lower():
                return streams.Stream(back, request, run_id, after, view == "messages")
            found = await views.events(connection, run_id, after, limit + 1, view == "messages")
        if found or run.ended_at or not await back.watch.for_news(run_id, run.event_seq, deadline):
            break
    return Page.of([(event.seq, event) for event in found], limit)
