"""Sending a reply to the client: whole, late, or broken off by a Fault."""

import asyncio
import math

from stead.testing.errors import Json
from stead.testing.request import Request
from stead.testing.server import Exchange
from stead.testing.tokens import serialize
from stead.testing.turns import Fault
from stead.testing.wire import Draft, Frame

PING_SECONDS = 1.0
_SLOW_WRITES = 20


async def send_error(exchange: Exchange, request: Request, fault: Fault, body: Json) -> None:
    request.status = fault.status
    headers = {}
    if fault.retry_after is not None:
        headers["retry-after"] = f"{fault.retry_after:g}"
    await exchange.json(fault.status, body, headers)


async def send_whole(exchange: Exchange, request: Request, draft: Draft, delay: float, writing_seconds: float) -> None:
    if not request.body.get("stream"):
        await asyncio.sleep(delay)
        request.status = 200
        request.usage = draft.usage
        await exchange.json(200, draft.body)
        return
    frames = await _open_stream(exchange, request, draft)
    while delay > 0:
        await _send(exchange, [draft.ping])
        await asyncio.sleep(min(delay, PING_SECONDS))
        delay -= PING_SECONDS
    request.usage = draft.usage
    if writing_seconds:
        await _send_slowly(exchange, frames, writing_seconds)
    else:
        await _send(exchange, frames)
    await exchange.end()


async def send_broken(exchange: Exchange, request: Request, draft: Draft, fault: Fault) -> None:
    if request.body.get("stream"):
        frames = _first_deltas(await _open_stream(exchange, request, draft), fault._after)
        if fault._kind == "mid_stream":
            frames += draft.error_frames(fault, exchange.id)
        await _send(exchange, frames)
    else:
        request.status = 200
        data = serialize(draft.body)
        await exchange.start(200, "application/json")
        await exchange.write(data[: len(data) // 2])
    if fault._kind == "drop":
        exchange.drop()
    else:
        await exchange.end()


async def _open_stream(exchange: Exchange, request: Request, draft: Draft) -> list[Frame]:
    """Send the first frame, and return the others."""
    opening, *frames = draft.frames()
    request.status = 200
    request.usage = {**draft.usage, "output_tokens": 1}
    await exchange.start(200, "text/event-stream; charset=utf-8")
    await _send(exchange, [opening])
    return frames


async def _send(exchange: Exchange, frames: list[Frame]) -> None:
    await exchange.write(b"".join(frame.data for frame in frames))


async def _send_slowly(exchange: Exchange, frames: list[Frame], seconds: float) -> None:
    size = math.ceil(len(frames) / _SLOW_WRITES)
    for start in range(0, len(frames), size):
        await _send(exchange, frames[start : start + size])
        await asyncio.sleep(seconds * size / len(frames))


def _first_deltas(frames: list[Frame], deltas: int) -> list[Frame]:
    """The frames up to that many deltas, or up to the last delta of a shorter reply."""
    ends = [index + 1 for index, frame in enumerate(frames) if frame.is_delta]
    return frames[: max(ends[:deltas], default=0)]
