"""What the model is shown: frozen prompts, messages, the inbox and long results."""

import json
from collections import OrderedDict
from dataclasses import dataclass

from stead.core.messages import Block, Message, Speaker
from stead.core.text import dumps
from stead.store.database import Connection
from stead.store.runs import RunRow, RunTx


async def save_prompt(connection: Connection, prompt_hash: str, body: str) -> None:
    await connection.execute("INSERT INTO prompts VALUES ($1, $2) ON CONFLICT DO NOTHING", prompt_hash, body)


async def load_prompt(connection: Connection, prompt_hash: str) -> str | None:
    """Return a frozen prompt, or None once every run that used it has been erased."""
    body: str | None = await connection.fetchval("SELECT body FROM prompts WHERE hash = $1", prompt_hash)
    return body


async def append(tx: RunTx, role: Speaker, blocks: list[Block]) -> None:
    marks = tx.run.progress.transcript
    message: Message = {"role": role, "content": blocks}
    tx.appended[marks.next_message] = message
    await tx.connection.write(
        "INSERT INTO messages VALUES ($1, $2, $3, $4, $5, $6, $7)",
        *(tx.run.conversation_id, marks.next_message, message),
        *(tx.run.id, tx.run.progress.step, marks.first_message, tx.run.taint),
    )
    marks.next_message += 1


async def latest(connection: Connection, conversation_id: str, count: int, max_bytes: int) -> list[Message]:
    """The newest messages that fit both limits, across all segments, oldest first."""
    records = await connection.fetch(
        """SELECT body FROM (
            SELECT seq, body, sum(octet_length(body::text)) OVER (ORDER BY seq DESC) - octet_length(body::text) AS newer
            FROM messages WHERE conversation_id = $1 ORDER BY seq DESC LIMIT $2
        ) latest WHERE newer < $3 ORDER BY seq""",
        *(conversation_id, count, max_bytes),
    )
    return [record["body"] for record in records]


@dataclass(frozen=True)
class Point:
    """The last message of a step, and where the run stood then."""

    seq: int
    segment: int
    taint: str | None
    message: Message


async def point(connection: Connection, run: RunRow, step: int) -> Point | None:
    record = await connection.fetchrow(
        "SELECT seq, segment, taint, body FROM messages WHERE conversation_id = $1"
        " AND (run_id = $2 AND step <= $3 OR run_id IS NULL AND $4) ORDER BY seq DESC LIMIT 1",
        *(run.conversation_id, run.id, step, run.forked_at is not None),
    )
    return None if record is None else Point(*record)


async def copy(tx: RunTx, conversation_id: str) -> None:
    """Give a fork the segment that its progress points into, and the long results that it may refer to."""
    run = tx.run
    marks = run.progress.transcript
    await tx.connection.execute(
        "INSERT INTO messages SELECT $1, seq, body, NULL, step, segment, taint FROM messages"
        " WHERE conversation_id = $2 AND seq >= $3 AND seq < $4",
        *(run.id, conversation_id, marks.first_message, marks.next_message),
    )
    insert = "INSERT INTO results SELECT $1, handle, source, body FROM results WHERE conversation_id = $2"
    await tx.connection.execute(insert, run.id, conversation_id)


async def post(tx: RunTx, blocks: list[Block]) -> None:
    """Put a message in the conversation's inbox, where it waits for the model's next step."""
    insert = "INSERT INTO inbox (conversation_id, run_id, blocks) VALUES ($1, $2, $3)"
    await tx.connection.execute(insert, tx.run.conversation_id, tx.run.id, blocks)


async def has_mail(tx: RunTx) -> bool:
    exists = "SELECT EXISTS (SELECT FROM inbox WHERE conversation_id = $1)"
    return bool(await tx.connection.fetchval(exists, tx.run.conversation_id))


async def take_mail(tx: RunTx) -> list[Block]:
    take = "DELETE FROM inbox WHERE conversation_id = $1 RETURNING id, blocks"
    taken = await tx.connection.fetch(take, tx.run.conversation_id)
    return [block for record in sorted(taken, key=lambda record: record["id"]) for block in record["blocks"]]


async def take_goal(tx: RunTx) -> list[Block]:
    take = "DELETE FROM inbox WHERE id = (SELECT min(id) FROM inbox WHERE run_id = $1) RETURNING blocks"
    return list(await tx.connection.fetchval(take, tx.run.id) or ())


async def drop_unscreened_goals(tx: RunTx) -> None:
    """Forget the goals of the conversation's earlier runs that ended before `on_goal` could refuse them."""
    await tx.connection.execute(
        "DELETE FROM inbox WHERE id IN (SELECT min(inbox.id) FROM inbox JOIN runs ON runs.id = run_id"
        " WHERE inbox.conversation_id = $1 AND run_id != $2 AND NOT screened GROUP BY run_id)",
        *(tx.run.conversation_id, tx.run.id),
    )


async def save_result(tx: RunTx, handle: str, source: str | None, body: str) -> None:
    insert = "INSERT INTO results VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING"
    await tx.connection.execute(insert, tx.run.conversation_id, handle, source, body)


async def has_results(connection: Connection, run: RunRow) -> bool:
    exists = "SELECT EXISTS (SELECT FROM results WHERE conversation_id = $1)"
    return bool(await connection.fetchval(exists, run.conversation_id))


async def load_result(connection: Connection, run: RunRow, handle: str) -> tuple[str | None, str] | None:
    """A long result's untrusted source, if it has one, and its text."""
    select = "SELECT source, body FROM results WHERE conversation_id = $1 AND handle = $2"
    record = await connection.fetchrow(select, run.conversation_id, handle)
    if record is None:
        return None
    return record["source"], record["body"]


class Transcripts:
    """Reads the current segment, and keeps recent ones so that a step fetches only what is new."""

    def __init__(self, max_characters: int = 50_000_000) -> None:
        self._cache: OrderedDict[str, tuple[int, list[Message], int]] = OrderedDict()
        self._size = 0
        self._max = max_characters

    async def committed(self, connection: Connection, run: RunRow, end: int) -> list[Message]:
        """Return the current segment's messages before `end`. They are cached, so ask only for committed ones."""
        first = run.progress.transcript.first_message
        start, messages, size = self.forget(run.id) or (first, [], 0)
        if start != first or first + len(messages) > end:
            messages = []
            size = 0
        select = "SELECT body FROM messages WHERE conversation_id = $1 AND seq >= $2 AND seq < $3 ORDER BY seq"
        if first + len(messages) < end:
            records = await connection.fetch(select, run.conversation_id, first + len(messages), end)
            messages = messages + [record["body"] for record in records]
            size += sum(len(dumps(record["body"])) for record in records)
        self._remember(run.id, first, messages, size)
        return messages

    def extend(self, tx: RunTx) -> None:
        """Add a committed transaction's messages to the cache, so that the next step need not read them back."""
        if tx.appended and tx.run.id in self._cache:
            first, messages, size = self._cache[tx.run.id]
            if first == tx.run.progress.transcript.first_message and first + len(messages) == min(tx.appended):
                stored = dumps(list(tx.appended.values()))
                self._remember(tx.run.id, first, messages + json.loads(stored), size + len(stored))

    def _remember(self, run_id: str, first: int, messages: list[Message], size: int) -> None:
        self.forget(run_id)
        self._cache[run_id] = (first, messages, size)
        self._size += size
        while self._size > self._max:
            self.forget(next(iter(self._cache)))

    def forget(self, run_id: str) -> tuple[int, list[Message], int] | None:
        cached = self._cache.pop(run_id, None)
        if cached:
            _, _, size = cached
            self._size -= size
        return cached
