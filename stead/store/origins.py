"""The record of origins. Its writes are held back with the transaction's others, so they cost no round trip."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from stead.core.calls import Call
from stead.core.origins import MAX_CHARACTERS, Origin, OriginKind, PastCall, Source, bounded
from stead.core.text import dumps
from stead.core.vouching.values import leaves
from stead.store import family
from stead.store.database import Connection
from stead.store.runs import RunRow, RunTx

GOAL = Source("the goal")
INPUT = Source("the input")
MESSAGE = Source("a message")

_MOST_ORIGINS = 5000
_MOST_CHARACTERS = 8_000_000
_MOST_CALLS = 5000
_MOST_BYTES_OF_CALLS = 2_000_000

_COLUMNS = "conversation_id, run_id, step, at, kind, taints, private, size, content"
_OF_LINEAGE = "conversation_id IN (SELECT conversation_id FROM runs WHERE id = ANY($1))"
_NEWEST = f"""SELECT at, kind, taints, content FROM (
    SELECT *, sum(size) OVER (ORDER BY id DESC) - size AS newer FROM origins
    WHERE {_OF_LINEAGE} AND (kind = 'untrusted') = $2 ORDER BY id DESC LIMIT {_MOST_ORIGINS}
) newest WHERE newer < {_MOST_CHARACTERS} ORDER BY id"""
# A fork's model has read what its original's had.
_ROOTS = """WITH RECURSIVE conversations(id) AS (
    SELECT conversation_id FROM runs WHERE id = $1
    UNION SELECT original.conversation_id FROM conversations
        JOIN runs fork USING (id) JOIN runs original ON original.id = fork.forked_from)
SELECT runs.id FROM runs JOIN conversations ON conversations.id = conversation_id"""
_BEGUN = "FROM calls WHERE run_id = ANY($1) AND began_at IS NOT NULL AND child_id IS NULL"


async def add(
    tx: RunTx,
    kind: OriginKind,
    source: Source,
    texts: list[str],
    *,
    arguments: dict[str, Any] | None = None,
    private: bool = False,
) -> None:
    """Record an origin. An untrusted one taints the run."""
    run = tx.run
    taints = kind == "untrusted" and run.taint is None
    if taints:
        tx.taint(str(source))
    texts = bounded(texts)
    content = {"name": source.name, "step": source.step, "texts": texts, "arguments": arguments or {}}
    size = sum(map(len, texts)) + (len(dumps(arguments)) if arguments else 0)
    await tx.connection.write(
        f"INSERT INTO origins ({_COLUMNS}) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)",
        *(run.conversation_id, run.id, run.progress.step, tx.now, kind, taints, private, size, content),
    )


async def add_words(tx: RunTx, source: Source, text: str, *, untrusted: bool) -> None:
    await add(tx, "untrusted" if untrusted else "message", source, [text])


async def add_input(tx: RunTx, input: Any, *, untrusted: bool) -> None:
    """Beside an outsider's goal, an input is often copied from what the outsider sent, so it vouches for nothing."""
    if input is None:
        return
    texts = []
    room = MAX_CHARACTERS // 10
    for leaf in leaves(input):
        if room <= 0:
            break
        texts.append(leaf.text)
        room -= len(leaf.text) + 10
    await add(tx, "context" if untrusted else "message", INPUT, texts)


async def forget_words(tx: RunTx) -> None:
    """Keep a goal that was refused from vouching in the conversation's next run."""
    await tx.connection.execute("DELETE FROM origins WHERE run_id = $1 AND kind = 'message'", tx.run.id)


async def copy(tx: RunTx, original: RunRow, step: int) -> None:
    """Give a fork the origins of its original up to a step. An approval holds only in its own conversation."""
    await tx.connection.execute(
        f"INSERT INTO origins ({_COLUMNS}) SELECT $1, $1, 0, at, kind, taints, private, size, content FROM origins"
        " WHERE conversation_id = $2 AND kind != 'approval' AND (run_id = $3 AND step <= $4 OR run_id IN ("
        " SELECT id FROM runs WHERE conversation_id = $2 AND seq < (SELECT seq FROM runs WHERE id = $3))) ORDER BY id",
        *(tx.run.id, original.conversation_id, original.id, step),
    )


async def of_lineage(connection: Connection, run: RunRow, *, untrusted: bool) -> list[Origin]:
    """The newest untrusted origins, or the newest others, of a run's conversation and its ancestors'. Oldest first."""
    found = []
    for at, kind, taints, content in await connection.fetch(_NEWEST, [run.id, *run.ancestors], untrusted):
        source = Source(content["name"], content["step"])
        found.append(Origin(kind, source, content["texts"], content["arguments"], at, taints))
    return found


async def has_the_taint(connection: Connection, run: RunRow) -> bool:
    """Whether the record goes back to what tainted the run."""
    exists = f"SELECT EXISTS (SELECT FROM origins WHERE {_OF_LINEAGE} AND taints)"
    return bool(await connection.fetchval(exists, [run.id, *run.ancestors]))


@dataclass(frozen=True)
class Reach:
    """What has passed between a model and its tools, in every run that may have told this one anything."""

    calls: Sequence[PastCall] | None
    """None if there are too many to look through."""
    tools: set[tuple[str, str]]
    """The agents and the names of the tools that were called."""
    private: Source | None
    """A result from a tool that was `private` at the time."""


async def reach(connection: Connection, run: RunRow, call: Call) -> Reach:
    """Read from the calls themselves, which a worker of any release records. `call` is left out."""
    roots = [record["id"] for record in await connection.fetch(_ROOTS, run.root_id)]
    members = [*roots, *await family.descendants(connection, roots)]
    others = f"{_BEGUN} AND (run_id, step, index) != ($2, $3, $4)"
    values = (members, call.run_id, call.step, call.index)
    totals = await connection.fetch(
        "SELECT agent, tool, count(*), sum(octet_length(arguments::text)) AS bytes"
        f" FROM (SELECT run_id, tool, arguments {others}) made JOIN runs ON runs.id = run_id GROUP BY 1, 2",
        *values,
    )
    count = sum(each["count"] for each in totals)
    size = sum(each["bytes"] for each in totals)
    calls = None
    if count <= _MOST_CALLS and size <= _MOST_BYTES_OF_CALLS:
        records = await connection.fetch(f"SELECT arguments, began_at, read {others}", *values)
        calls = [PastCall(*record) for record in records]
    private = await connection.fetchval(
        "SELECT content FROM origins WHERE run_id = ANY($1) AND private LIMIT 1", members
    )
    tools = {(each["agent"], each["tool"]) for each in totals}
    return Reach(calls, tools, private and Source(private["name"], private["step"]))
