"""A run's events as Server-Sent Events: stored ones, which can be resumed, and previews between them."""

import asyncio
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

from starlette.requests import Request
from starlette.responses import StreamingResponse
from starlette.types import Message, Receive, Scope, Send

from stead.api import identity
from stead.api.backend import Backend
from stead.core.records import Event
from stead.core.redact import StreamingRedactor
from stead.core.text import dumps
from stead.store import previews, views
from stead.store.database import Database, DatabaseAway
from stead.store.previews import Piece
from stead.store.views import RunSnapshot
from stead.threads import off_loop

MEDIA_TYPE = "text/event-stream"
KEEP_ALIVE_SECONDS = 15.0
STALLED_SECONDS = 60.0
_PAGE = 100


@dataclass(frozen=True)
class _Place:
    """How far a stream has come. Streams at the same place share one read."""

    run_id: str
    messages: bool
    seq: int
    reservation: str | None = None
    pieces: int = 0


@dataclass(frozen=True)
class _News:
    snapshot: RunSnapshot
    place: _Place
    events: str
    pieces: list[Piece]


class Stream(StreamingResponse):
    """Holds a connection to Postgres only while it reads, and one page of events while it writes."""

    def __init__(self, backend: Backend, request: Request, run_id: str, after: int, messages: bool) -> None:
        self._backend = backend
        self._request = request
        self._place = _Place(run_id, messages, after)
        # A client that resumes may hold a preview from its last connection.
        self._previewing = after > 0
        self._redacting: dict[str, StreamingRedactor] = defaultdict(StreamingRedactor)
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
        watch, run_id = self._backend.watch, self._place.run_id
        yield "retry: 1000\n\n" + self._reset()
        credentials = [self._request.headers.get(name) for name in ("authorization", "cookie")]
        checked_at = -KEEP_ALIVE_SECONDS
        while not watch.closed:
            try:
                if time.monotonic() - checked_at >= KEEP_ALIVE_SECONDS:
                    if not await watch.reads.join((run_id, *credentials), self._renew):
                        return
                    checked_at = time.monotonic()
                    yield ": alive\n\n"
                news = await watch.reads.join(self._place, lambda: _read(self._backend.db, self._place))
            except DatabaseAway:
                yield ": waiting for Postgres\n\n"
                await asyncio.sleep(1)
                continue
            if news is None:
                return
            if frames := self._tell(news):
                yield frames
            if self._place.seq < news.snapshot.seq:
                continue
            if news.snapshot.over:
                yield _frame(type="end", status=news.snapshot.status, reason=news.snapshot.reason)
                return
            seconds = checked_at + KEEP_ALIVE_SECONDS - time.monotonic()
            await watch.until(run_id, lambda snapshot, read=news.snapshot: snapshot != read, seconds)  # type: ignore[misc]

    async def _renew(self) -> bool:
        """False when the key has been revoked, or the session has ended, since the stream was opened."""
        async with self._backend.db.connection() as connection:
            await previews.watch(connection, self._place.run_id, KEEP_ALIVE_SECONDS * 3)
            return await identity.still_stands(self._backend, connection, self._request)

    def _tell(self, news: _News) -> str:
        frames = [self._reset() if news.place.reservation != self._place.reservation else "", news.events]
        for piece in news.pieces:
            if self._place.messages:
                text = piece.text if piece.public else ""
            else:
                text = self._redacting[piece.kind].add(piece.text)
            if text:
                self._previewing = True
                frames.append(_frame(type=piece.kind, step=piece.step, text=text))
        self._place = news.place
        return "".join(frames)

    def _reset(self) -> str:
        previewing, self._previewing = self._previewing, False
        self._redacting.clear()
        return _frame(type="reset") if previewing else ""


async def _read(db: Database, place: _Place) -> _News | None:
    """Only up to one pulse, so that a preview never comes before an earlier event or after its own."""
    run_id = place.run_id
    async with db.connection() as connection:
        snapshot = (await views.snapshots(connection, [run_id])).get(run_id)
        if snapshot is None:
            return None
        found = (
            await views.events(connection, run_id, place.seq, _PAGE, place.messages) if snapshot.seq > place.seq else []
        )
        found = [event for event in found if event.seq <= snapshot.seq]
        seq = found[-1].seq if len(found) == _PAGE else max(snapshot.seq, place.seq)
        start, pieces = place.pieces if snapshot.reservation == place.reservation else 0, []
        if snapshot.reservation and snapshot.pieces > start and seq >= snapshot.seq:
            pieces = await previews.read(connection, run_id, snapshot.reservation, start)
    events = await off_loop(_event_frames, found) if found else ""
    return _News(
        snapshot, _Place(run_id, place.messages, seq, snapshot.reservation, start + len(pieces)), events, pieces
    )


def _event_frames(events: list[Event]) -> str:
    return "".join(f"id: {event.seq}\n{_frame(**event.model_dump(mode='json'))}" for event in events)


def _frame(**data: Any) -> str:
    # JSON leaves these three as they are, and some clients end a line at them.
    line = dumps(data).replace("\x85", r"\u0085").replace("\u2028", r"\u2028").replace("\u2029", r"\u2029")
    return f"data: {line}\n\n"
