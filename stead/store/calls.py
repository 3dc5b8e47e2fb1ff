"""The tool calls that the model asked for, with their results."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from stead.core import blocks
from stead.core.blocks import Block
from stead.core.errors import RecordBehind
from stead.core.handoff import Tried
from stead.core.ledger import Entry
from stead.core.loops import Seen
from stead.core.text import signature
from stead.store.database import Connection, Database
from stead.store.table import Table


@dataclass
class Call:
    run_id: str
    step: int
    index: int
    tool_use_id: str
    tool: str
    version: str
    arguments: dict[str, Any]
    read: bool = False
    reasoning: str | None = None
    taint: str | None = None
    """The run's taint when the model chose these arguments. What it reads afterwards cannot have shaped them."""
    gated: bool = False
    """Whether it has been judged, and its review opened if it needs one."""
    review_id: str | None = None
    effect_id: str | None = None
    attempts: int = 0
    worker: str | None = None
    """Who began a read's latest attempt and has not yet said how it went. A write has this in the ledger."""
    deadline: datetime | None = None
    result: list[Block] | None = None
    error: str | None = None
    gist: str | None = None
    fingerprint: str | None = None
    """What loop detection compares. While the call waits for a review, its fingerprint in the ledger."""
    edited: bool = False
    """A reviewer's arguments have replaced the model's."""
    began_at: datetime | None = None
    child_id: str | None = None
    plan_step: int | None = None
    """Its number in a plan. The transcript holds only the plan's own call."""
    needs: list[int] = field(default_factory=list)
    """The steps of the plan whose results its arguments refer to."""
    begun: bool = False
    """A plan's step has been given its final arguments."""
    value: str | None = None
    """A plan step's whole result, for later steps to refer to."""
    partial: bool = False
    """The tool did only part of its work."""

    @property
    def fell_short(self) -> bool:
        return self.error is not None or self.partial

    @property
    def block(self) -> Block:
        failed = {"is_error": True} if self.error else {}
        return {"type": "tool_result", "tool_use_id": self.tool_use_id, "content": self.result, **failed}


CALLS = Table("calls", Call, ("run_id", "step", "index"))


async def get(connection: Connection, run_id: str, step: int, index: int) -> Call:
    found = await CALLS.select(connection, "WHERE run_id = $1 AND step = $2 AND index = $3", run_id, step, index)
    if not found:
        raise RecordBehind(f"it lacks call {index} of step {step}")
    return found[0]


async def of_step(connection: Connection, run_id: str, step: int) -> list[Call]:
    return await CALLS.select(connection, "WHERE run_id = $1 AND step = $2 ORDER BY index", run_id, step)


async def bearing_on(connection: Connection, step: Call) -> list[Call]:
    """For a plan's step: the plan's own call, the steps that it needs, and the earlier ones that fell short."""
    clause = (
        "WHERE run_id = $1 AND step = $2 AND (tool = 'propose_plan' AND result IS NULL"
        " OR plan_step = ANY($3) OR plan_step < $4 AND (error IS NOT NULL OR partial)) ORDER BY index"
    )
    return await CALLS.select(connection, clause, step.run_id, step.step, step.needs, step.plan_step)


async def of_effect(connection: Connection, entry: Entry) -> Call | None:
    clause = "WHERE run_id = $1 AND step = $2 AND effect_id = $3"
    return next(iter(await CALLS.select(connection, clause, entry.run_id, entry.step, entry.id)), None)


async def of_run(connection: Connection, run_id: str) -> list[Call]:
    return await CALLS.select(connection, "WHERE run_id = $1 ORDER BY step, index", run_id)


async def that_started(connection: Connection, run_id: str, child_id: str) -> tuple[int, int]:
    ((step, index),) = await connection.fetch(
        "SELECT step, index FROM calls WHERE run_id = $1 AND child_id = $2", run_id, child_id
    )
    return step, index


def in_order(step: list[Call]) -> list[Call]:
    """The order in which a step's calls are seen through. A plan's own call reports on its steps, so it comes last."""
    return sorted(step, key=lambda call: (call.tool == "propose_plan", call.index))


def results(step: list[Call]) -> list[Block]:
    return [call.block for call in step if call.plan_step is None]


def result_text(result: list[Block] | None) -> str:
    return blocks.unfenced(blocks.said((result or [])[:1]))


async def result_texts(
    connection: Connection, run_id: str, places: list[tuple[int, int]]
) -> dict[tuple[int, int], str]:
    """By step and index."""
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
    return [
        Tried(tool, f"{signature(tool, arguments, 120)}: {gist}" if error else None)
        for tool, error, gist, arguments in await connection.fetch(select, run_id)
    ]
