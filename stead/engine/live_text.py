"""Passes a reply's text to the run's streams as the model writes it, through Postgres and not through Temporal."""

import asyncio
import contextlib
import itertools
import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from stead.core.text import clean
from stead.store import previews
from stead.store.database import Database, DatabaseAway
from stead.store.previews import Piece

log = logging.getLogger(__name__)

_INTERVAL = 0.1


@dataclass(eq=False)
class Preview:
    run_id: str
    reservation: str
    step: int
    public: bool
    heard: list[tuple[str, str]] = field(default_factory=list)
    unsent: list[Piece] = field(default_factory=list)
    count: int = 0

    def on_delta(self, block_type: str, text: str) -> None:
        self.heard.append((block_type, text))

    def cut(self) -> list[Piece]:
        """Turn the deltas received so far into pieces. They stay in `unsent` until Postgres has confirmed them."""
        for block_type, parts in itertools.groupby(self.heard, lambda part: part[0]):
            kind: Literal["delta", "narration"] = "delta" if block_type == "text" else "narration"
            text = clean("".join(text for _, text in parts))
            public = self.public and kind == "delta"
            self.unsent.append(Piece(self.run_id, self.reservation, self.count, self.step, kind, public, text))
            self.count += 1
        self.heard = []
        return self.unsent


class Previews:
    """One writer for all of a worker's model calls, so that no call ever waits for it."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._open: set[Preview] = set()
        self._writing: asyncio.Task[None] | None = None

    @contextlib.contextmanager
    def showing(self, preview: Preview) -> Iterator[None]:
        self._open.add(preview)
        if self._writing is None or self._writing.done():
            self._writing = asyncio.create_task(self._keep_writing())
        try:
            yield
        finally:
            self._open.remove(preview)

    async def _keep_writing(self) -> None:
        while self._open:
            await asyncio.sleep(_INTERVAL)
            if due := [preview for preview in self._open if preview.heard or preview.unsent]:
                try:
                    await self._write(due)
                except DatabaseAway as error:
                    log.debug("Previews wait for Postgres: %s", error)

    async def _write(self, due: list[Preview]) -> None:
        async with self._db.connection() as connection:
            wanted = await previews.watched(connection, [preview.run_id for preview in due])
            if due := [preview for preview in due if preview.run_id in wanted]:
                await previews.add(connection, [piece for preview in due for piece in preview.cut()])
        for preview in due:
            preview.unsent = []
