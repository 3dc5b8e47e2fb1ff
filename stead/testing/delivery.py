"""Sending a message to the client: whole, late, or broken off by a Fault."""

import asyncio

from stead.testing.blocks import serialize
from stead.testing.errors import Json, error_body
from stead.testing.message import Draft
from stead.testing.request import Request
from stead.testing.server import Exchange
from stead.testing.turns import Fault

PING_SECONDS = 1.0


async def send_error(exchange: Exchange, request: Request, fault: Fault) -> None:
    request.status = fault.status
    headers = {}
    if fault.retry_after is not None:
        headers["retry-after"] = f"{fault.retry_after:g}"
    await exchange.json(fault.status, error_body(fault.status, fault.message, exchange.id, fault.error_code), headers)


async def send_whole(exchange: Exchange, request: Request, draft: Draft, delay: float) -> None:
    if not request.body.get("stream"):
        await asyncio.sleep(delay)
        request.status = 200
        request.usage = draft.message["usage"]
        await exchange.json(200, draft.message)
        return
    events = await _open_stream(exchange, request, draft)
    while delay > 0:
        await exchange.events([{"type": "ping"}])
        await asyncio.sleep(min(delay, PING_SECONDS))
        delay -= PING_SECONDS
    request.usage = draft.message["usage"]
    await exchange.events(events)
    await exchange.end()


async def send_broken(exchange: Exchange, request: Request, draft: Draft, fault: Fault) -> None:
    if request.body.get("stream"):
        events = _first_deltas(await _open_stream(exchange, request, draft), fault._after)
        if fault._kind == "mid_stream":
            events.append(error_body(fault.status, fault.message, exchange.id))
        await exchange.events(events)
    else:
        request.status = 200
        data = serialize(draft.message)
        await exchange.start(200, "application/json")
        await exchange.write(data[: len(data) // 2])
    if fault._kind == "drop":
        exchange.drop()
    else:
        await exchange.end()


async def _open_stream(exchange: Exchange, request: Request, draft: Draft) -> list[Json]:
    """Sends message_start and returns the other events."""
    opening, *events = draft.events()
    request.status = 200
    request.usage = opening["message"]["usage"]
    await exchange.start(200, "text/event-stream; charset=utf-8")
    await exchange.events([opening])
    return events


def _first_deltas(events: list[Json], deltas: int) -> list[Json]:
    """The events up to that many deltas, or up to the last delta of a shorter reply."""
    ends = [index + 1 for index, event in enumerate(events) if event["type"] == "content_block_delta"]
    return events[: max(ends[:deltas], default=0)]
