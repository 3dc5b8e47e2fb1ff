"""The tool calls that the model asked for, with their results."""

from stead.core.calls import Call, result_text
from stead.core.errors import RecordBehind
from stead.core.handoff import Tried
from stead.core.ledger import Entry
from stead.core.loops import Seen
from stead.core.text import signature
from stead.store.database import Connection, Database
from stead.store.table import Table

CALLS = Table("calls", Call, ("run_id", "step", "index"))


async def get(connection: Connection, run_id: str, step: int, index: int) -> Call:
    found = await CALLS.select(
        connection, "WHERE run_id = $1 AND step = $2 AND index = $3", run_id, step, index, to_change=True
    )
    if not found:
        raise RecordBehind(f"it lacks call {index} of step {step}")
    return found[0]


async def of_step(connection: Connection, run_id: str, step: int, *, to_change: bool = False) -> list[Call]:
    clause = "WHERE run_id = $1 AND step = $2 ORDER BY index"
    return await CALLS.select(connection, clause, run_id, step, to_change=to_change)


async def dependencies(connection: Connection, part: Call, owner: str) -> list[Call]:
    """Return the calls that a step of a plan depends on.

    They are the open call of the tool `owner`, the steps that it needs, and earlier steps that failed or were partial.
    """
    clause = (
        "WHERE run_id = $1 AND step = $2 AND (tool = $5 AND result IS NULL"
        " OR plan_step = ANY($3) OR plan_step < $4 AND (error IS NOT NULL OR partial)) ORDER BY index"
    )
    return await CALLS.select(connection, clause, part.run_id, part.step, part.needs, part.plan_step, owner)


async def of_effect(connection: Connection, entry: Entry) -> Call | None:
    clause = "WHERE run_id = $1 AND step = $2 AND effect_id = $3"
    return next(iter(await CALLS.select(connection, clause, entry.run_id, entry.step, entry.id)), None)


async def of_run(connection: Connection, run_id: str) -> list[Call]:
    return await CALLS.select(connection, "WHERE run_id = $1 ORDER BY step, index", run_id)


async def under_review(connection: Connection, run_id: str, review_id: str) -> list[Call]:
    return await CALLS.select(
        connection, "WHERE run_id = $1 AND review_id = $2 ORDER BY step, index", run_id, review_id
    )


async def that_started(connection: Connection, run_id: str, child_id: str) -> tuple[int, int]:
    """Return the step and index of the call that started a sub-agent's run."""
    ((step, index),) = await connection.fetch(
        "SELECT step, index FROM calls WHERE run_id = $1 AND child_id = $2", run_id, child_id
    )
    return step, index


async def result_texts(
    connection: Connection, run_id: str, places: list[tuple[int, int]]
) -> dict[tuple[int, int], str]:
    """Return the texts of these calls' results, by step and index."""
    records = await connection.fetch(
        "SELECT step, index, result FROM calls"
        " JOIN unnest($2::int[], $3::int[]) AS wanted (step, index) USING (step, index) WHERE run_id = $1",
        *(run_id, *zip(*places, strict=True)),
    )
    return {(step, index): result_text(result) for step, index, result in records}


async def release(db: Database, call: Call, *, begun: bool = True) -> None:
    """Record that a read's attempt has failed. One that had not begun is not counted."""
    async with db.connection() as connection:
        await connection.execute(
            "UPDATE calls SET worker = NULL, attempts = attempts - $5"
            " WHERE run_id = $1 AND step = $2 AND index = $3 AND worker = $4",
            *(call.run_id, call.step, call.index, call.worker, int(not begun)),
        )


async def recent(connection: Connection, run_id: str, count: int, after_step: int) -> list[Seen]:
    records = await connection.fetch(
        "SELECT step, tool, fingerprint, error FROM calls WHERE run_id = $1 AND step > $3 AND result IS NOT NULL"
        " ORDER BY step DESC, index DESC LIMIT $2",
        run_id,
        count,
        after_step,
    )
    return [Seen(*record) for record in reversed(records)]


async def tried(connection: Connection, run_id: str) -> list[Tried]:
    select = "SELECT tool, error, gist, arguments FROM calls WHERE run_id = $1 ORDER BY step, index"
    found = []
    for tool, error, summary, arguments in await connection.fetch(select, run_id):
        failure = None
        if error:
            failure = f"{signature(tool, arguments, 120)}: {summary}"
        found.append(Tried(tool, failure))
    return found
