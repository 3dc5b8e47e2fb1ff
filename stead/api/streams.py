"""A run's events as Server-Sent Events: stored ones, which can be resumed, and a reply's live text between them."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from starlette.requests import Request
from starlette.responses import StreamingResponse
from starlette.types import Message, Receive, Scope, Send

from stead.api import identity
from stead.api.backend import Backend
from stead.api.end_users import tokens
from stead.core.chat import SEQS_PER_RUN
from stead.core.records import Event
from stead.core.redact import StreamingRedactor
from stead.core.text import dumps
from stead.store import chats, previews, views
from stead.store.database import Connection, Database, DatabaseAway
from stead.store.previews import Piece
from stead.store.views import RunSnapshot
from stead.threads import off_loop

MEDIA_TYPE = "text/event-stream"
KEEP_ALIVE_SECONDS = 15.0
STALLED_SECONDS = 60.0
_PERSON_CHECK_SECONDS = 1.0
"""Disabling a person ends their streams within this time. People are few, so they can be checked often."""
_PAGE = 100

View = Literal["trace", "messages", "turn", "conversation"]
"""`turn` is a run's messages and confirmations. `conversation` is that for each run in turn, with its end."""


@dataclass(frozen=True)
class Position:
    """How far a stream has come. Streams at the same position share one read."""

    run_id: str
    view: View
    seq: int
    earlier_runs: int = 0
    """In a conversation's stream, how many runs came before this one."""
    reservation: str | None = None
    pieces: int = 0


@dataclass(frozen=True)
class _Update:
    """What one read found, and the position after it."""

    snapshot: RunSnapshot
    position: Position
    event_frames: str
    pieces: list[Piece]


class Stream(StreamingResponse):
    """The response that streams a run's events.

    It holds a connection to Postgres only while it reads, and one page of events while it writes.
    """

    def __init__(self, backend: Backend, request: Request, start: Position) -> None:
        self._backend = backend
        self._request = request
        self._position = start
        self._token = tokens.token_of(request)
        # A client that resumes may still show live text from its last connection.
        self._has_live_text = start.seq > 0
        self._redactors: dict[str, StreamingRedactor] = defaultdict(StreamingRedactor)
        headers = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}
        super().__init__(self._frames(), headers=headers, media_type=MEDIA_TYPE)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_in_time(message: Message) -> None:
            await asyncio.wait_for(send(message), STALLED_SECONDS)

        async def until_disconnected() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass

        tasks = [asyncio.create_task(work) for work in (self.stream_response(send_in_time), until_disconnected())]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
        for task in done:
            if not isinstance(task.exception(), TimeoutError):
                task.result()

    async def _frames(self) -> AsyncIterator[str]:
        watch = self._backend.watch
        yield "retry: 1000\n\n" + self._reset()
        credentials = [self._request.headers.get(name) for name in ("authorization", "cookie")]
        check_every = _PERSON_CHECK_SECONDS if self._request.state.caller.kind == "person" else KEEP_ALIVE_SECONDS
        checked_at = -check_every
        while not watch.closed and self._seconds_left() > 0:
            run_id = self._position.run_id
            try:
                if time.monotonic() - checked_at >= check_every:
                    if not await watch.reads.join((run_id, *credentials), self._renew):
                        return
                    checked_at = time.monotonic()
                    yield ": alive\n\n"
                update = await watch.reads.join(self._position, lambda: _read(self._backend.db, self._position))
            except DatabaseAway:
                yield ": waiting for Postgres\n\n"
                await asyncio.sleep(1)
                continue
            if update is None:
                return
            if frames := self._advance(update):
                yield frames
            if self._position.seq < update.snapshot.seq:
                continue
            if self._position.view == "conversation":
                if next_id := update.snapshot.next_id:
                    self._position = Position(next_id, "conversation", 0, self._position.earlier_runs + 1)
                    checked_at = -KEEP_ALIVE_SECONDS  # So that its live text is asked for at once.
                    continue
            elif update.snapshot.over:
                reason = None if self._token else update.snapshot.reason
                yield _frame(type="end", status=update.snapshot.status, reason=reason)
                return
            seconds = min(checked_at + check_every - time.monotonic(), self._seconds_left())
            await watch.until(run_id, lambda snapshot, read=update.snapshot: snapshot != read, seconds)  # type: ignore[misc]

    def _seconds_left(self) -> float:
        if expires_at := self._request.state.caller.expires_at:
            return float(expires_at.timestamp() - time.time())
        return self._token.seconds_left if self._token else math.inf

    async def _renew(self) -> bool:
        """Ask workers to go on writing live text, and return whether the stream's credentials are still valid."""
        async with self._backend.db.connection() as connection:
            await previews.watch(connection, self._position.run_id, KEEP_ALIVE_SECONDS * 3)
            return await identity.is_still_valid(self._backend, connection, self._request)

    def _advance(self, update: _Update) -> str:
        """Move the stream past an update, and return the frames to send for it."""
        frames = []
        if update.position.reservation != self._position.reservation:
            frames.append(self._reset())
        frames.append(update.event_frames)
        for piece in update.pieces:
            if text := self._text_to_show(piece):
                self._has_live_text = True
                frames.append(_frame(type=piece.kind, step=piece.step, text=text))
        self._position = update.position
        return "".join(frames)

    def _text_to_show(self, piece: Piece) -> str:
        if self._position.view != "trace":
            return piece.text if piece.public else ""
        return self._redactors[piece.kind].add(piece.text)

    def _reset(self) -> str:
        """Forget the live text so far. If the client has any, return the frame that tells it to do so too."""
        self._redactors.clear()
        if not self._has_live_text:
            return ""
        self._has_live_text = False
        return _frame(type="reset")


async def _read(db: Database, position: Position) -> _Update | None:
    """Read what follows a position, or return None if the run is gone.

    It reads no further than one snapshot, so that live text never comes before an earlier event or after its own.
    """
    run_id = position.run_id
    async with db.connection() as connection:
        snapshot = (await views.snapshots(connection, [run_id])).get(run_id)
        if snapshot is None:
            return None

        events = []
        if snapshot.seq > position.seq:
            page = await _events_after(connection, position)
            events = [event for event in page if event.seq <= snapshot.seq]
        seq = max(snapshot.seq, position.seq)
        if len(events) == _PAGE:  # More may follow.
            seq = events[-1].seq

        first_piece = position.pieces if snapshot.reservation == position.reservation else 0
        pieces = []
        if snapshot.reservation and snapshot.pieces > first_piece and seq >= snapshot.seq:
            pieces = await previews.read(connection, run_id, snapshot.reservation, first_piece)

    event_frames = ""
    if events:
        event_frames = await off_loop(_event_frames, events, position.earlier_runs * SEQS_PER_RUN)
    next_position = replace(position, seq=seq, reservation=snapshot.reservation, pieces=first_piece + len(pieces))
    return _Update(snapshot, next_position, event_frames, pieces)


async def _events_after(connection: Connection, position: Position) -> list[Event]:
    if position.view in ("trace", "messages"):
        return await views.events(connection, position.run_id, position.seq, _PAGE, position.view == "messages")
    ending = position.view == "conversation"
    return await chats.events_of_run(connection, position.run_id, position.seq, _PAGE, ending=ending)


def _event_frames(events: list[Event], offset: int) -> str:
    for event in events:
        event.seq += offset
    return "".join(f"id: {event.seq}\n{_frame(**event.model_dump(mode='json'))}" for event in events)


def _frame(**data: Any) -> str:
    # JSON leaves these three as they are, and some clients end a line at them.
    line = dumps(data).replace("\x85", r"\u0085").replace("\u2028", r"\u2028").replace("\u2029", r"\u2029")
    return f"data: {line}\n\n"
