"""The store of files: attachments, and what tools have returned."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from stead.core.errors import NotFound
from stead.core.records import RunFile
from stead.core.text import clip, digest, visible
from stead.files.file import File, bare_type, safe_name
from stead.store import sealing
from stead.store.cipher import Cipher
from stead.store.database import Connection, Database
from stead.store.family import MEMBERS
from stead.store.runs import RunRow, RunTx
from stead.threads import off_loop

_COLUMNS = (
    "id, run_id, name, media_type, size, tool, step, created_at,"
    " CASE WHEN tool IS NULL THEN 'attachment' ELSE 'tool' END AS source"
)
# A goal that `on_goal` or the input's validators refused stays out of the conversation, and so do its attachments.
_ATTACHED = """tool IS NULL AND conversation_id = $1 AND NOT EXISTS (
    SELECT FROM runs WHERE id = run_id AND reason IN ('declined', 'blocked') AND usage->>'steps' = '0'
    AND NOT EXISTS (SELECT FROM resumes WHERE resumed_from = runs.id))"""
_INSERT = (
    "INSERT INTO files (id, run_id, conversation_id, content_id, name, media_type, size, tool, step, with_goal)"
    " VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)"
)


@dataclass(frozen=True)
class NewFile:
    """A file that is ready to be stored. Make it off the event loop."""

    name: str
    media_type: str
    size: int
    stored: bytes

    @classmethod
    def of(cls, cipher: Cipher, file: File) -> Self:
        stored = sealing.encode_bytes(cipher, file.data)
        return cls(safe_name(file.name), bare_type(file.media_type), len(file.data), stored)


@dataclass(frozen=True)
class Amount:
    files: int
    bytes: int

    def plus(self, file: NewFile) -> "Amount":
        return Amount(self.files + 1, self.bytes + file.size)

    def is_within(self, limit: "Amount") -> bool:
        return self.files <= limit.files and self.bytes <= limit.bytes

    def __str__(self) -> str:
        return f"{self.files:,} files and {self.bytes // 1_000_000:,} MB"


async def add(
    tx: RunTx, file_id: str, file: NewFile, step: int, *, tool: str | None = None, with_goal: bool = False
) -> None:
    run = tx.run
    await tx.connection.execute("INSERT INTO file_contents VALUES ($1, $2, $3)", file_id, run.id, file.stored)
    about = (file.name, file.media_type, file.size, tool, step, with_goal)
    await tx.connection.execute(_INSERT, file_id, run.id, run.conversation_id, file_id, *about)


async def remove(tx: RunTx, file_ids: Sequence[str]) -> None:
    await tx.connection.execute("DELETE FROM file_contents WHERE id = ANY($1)", file_ids)


async def attached_so_far(connection: Connection, conversation_id: str) -> Amount:
    select = "SELECT count(*), coalesce(sum(size), 0) FROM files WHERE conversation_id = $1 AND tool IS NULL"
    return Amount(*await connection.fetchrow(select, conversation_id))


async def returned_so_far(connection: Connection, run_id: str) -> Amount:
    select = "SELECT count(*), coalesce(sum(size), 0) FROM files WHERE run_id = $1 AND tool IS NOT NULL"
    return Amount(*await connection.fetchrow(select, run_id))


async def of_runs(connection: Connection, run_ids: Sequence[str]) -> list[RunFile]:
    """Oldest first."""
    return await _select(connection, "run_id = ANY($1)", run_ids)


async def returned_in_family(connection: Connection, run_id: str) -> list[RunFile]:
    """The files that the tools of a run and of its sub-agents have returned."""
    return await _select(connection, f"run_id = ANY(ARRAY{MEMBERS}) AND tool IS NOT NULL", [run_id])


async def of_conversation(connection: Connection, run: RunRow) -> list[RunFile]:
    """The files of the whole conversation that this run, or its root, is part of, with those of its sub-agents."""
    select = "SELECT id FROM runs WHERE conversation_id = (SELECT conversation_id FROM runs WHERE id = $1)"
    run_ids = [record["id"] for record in await connection.fetch(select, run.root_id)]
    return await _select(connection, f"run_id = ANY(ARRAY{MEMBERS})", run_ids)


async def attachments(connection: Connection, conversation_id: str) -> list[RunFile]:
    return await _select(connection, _ATTACHED, conversation_id)


async def with_goal(connection: Connection, run_id: str) -> list[RunFile]:
    return await _select(connection, "run_id = $1 AND with_goal", run_id)


async def not_in_workspace(connection: Connection, conversation_id: str) -> list[RunFile]:
    return await _select(connection, f"{_ATTACHED} AND NOT in_workspace", conversation_id)


async def mark_in_workspace(connection: Connection, file_ids: Sequence[str]) -> None:
    await connection.execute("UPDATE files SET in_workspace = true WHERE id = ANY($1)", file_ids)


async def load(db: Database, listed: RunFile) -> File:
    """Raises `NotFound` for a file that has been erased."""
    select = "SELECT data FROM files JOIN file_contents ON file_contents.id = content_id WHERE files.id = $1"
    async with db.connection() as connection:
        stored = await connection.fetchval(select, listed.id)
        if stored is None:
            raise no_such_file(listed.id)
        return File(listed.name, await off_loop(sealing.decode_bytes, db.cipher, stored), listed.media_type)


def no_such_file(file_id: str) -> NotFound:
    return NotFound(f"There is no file {clip(visible(file_id), 80)} in this run's conversation.")


async def copy_attachments(tx: RunTx, original: RunRow, step: int) -> list[str]:
    """Give a fork the attachments that the original had by a step, and return their names."""
    records = await tx.connection.fetch(
        f"""SELECT * FROM files WHERE {_ATTACHED} AND (
            run_id = $2 AND step <= $3
            OR (SELECT seq FROM runs WHERE id = run_id) < (SELECT seq FROM runs WHERE id = $2)
        ) ORDER BY seq""",
        *(original.conversation_id, original.id, step),
    )
    fork_id = tx.run.id
    for record in records:
        about = [record[name] for name in ("content_id", "name", "media_type", "size", "tool")]
        file_id = f"file_{digest(fork_id, record['id'])}"
        await tx.connection.execute(_INSERT, file_id, fork_id, fork_id, *about, 0, record["with_goal"])
    return [record["name"] for record in records]


async def _select(connection: Connection, condition: str, value: object) -> list[RunFile]:
    records = await connection.fetch(f"SELECT {_COLUMNS} FROM files WHERE {condition} ORDER BY seq", value)
    return [RunFile(**record) for record in records]


class Attachments:
    """Keeps recent attachments, so that a run's calls do not each fetch them. An attachment never changes."""

    def __init__(self, max_bytes: int = 150_000_000) -> None:
        self._cache: OrderedDict[str, File] = OrderedDict()
        self._size = 0
        self._max = max_bytes

    async def load(self, db: Database, listed: RunFile) -> File:
        file = self._cache.get(listed.id) or await load(db, listed)
        if listed.id not in self._cache:
            self._cache[listed.id] = file
            self._size += len(file.data)
        self._cache.move_to_end(listed.id)
        while self._size > self._max:
            _, oldest = self._cache.popitem(last=False)
            self._size -= len(oldest.data)
        return file
