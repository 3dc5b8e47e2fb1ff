"""A run's row. Whatever changes a run, or anything in it, does so under this row's lock."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import date, datetime
from typing import Any, Literal

from pydantic import BaseModel

from stead.core.budget import Budget, Usage
from stead.core.clipping import clip_json
from stead.core.errors import RecordBehind, Refused
from stead.core.records import Ending, Handoff, Reason, Status, Undo
from stead.core.redact import redact_json
from stead.core.text import clip, visible
from stead.store import deliveries
from stead.store.database import Connection, Database
from stead.store.table import Loaded, Table
from stead.store.webhooks import EventType
from stead.threads import off_loop


class Answer(BaseModel):
    """A final answer that the user has not been given yet."""

    text: str
    output: Any
    stage: Literal["check", "critic", "filter"] = "check"


class Progress(BaseModel):
    """Where the loop stands."""

    prompt: str | None = None
    """The hash of the frozen prompt; until `frozen`, that of the conversation's previous run."""
    frozen: bool = False
    screened: bool = False
    step: int = 0
    observed: int = 0
    """The last step whose results are in the transcript."""
    first_message: int = 0
    """Where the current segment of the transcript starts."""
    next_message: int = 0
    thinking_from: int = 0
    """Earlier messages were signed under another prompt, so they are sent without their thinking."""
    files_from: int = 0
    """The API refused a request, so earlier messages are sent without their files."""
    measured_messages: int = 0
    measured_tokens: int = 0
    """The model's own count for the prompt up to `measured_messages`, or 0."""
    reply_tokens: int | None = None
    """A raised `max_tokens`, after a reply was cut off."""
    failures: int = 0
    discards: int = 0
    corrections: int = 0
    overflows: int = 0
    failed_plans: int = 0
    failed_answers: int = 0
    answer: Answer | None = None
    must_compact: bool = False
    warned: bool = False
    inspected_from: int = 0
    """Calls up to this step no longer count as repeats or failures, because a person has spoken since."""
    reservation: str | None = None
    reserved_on: date | None = None
    waits: int = 0
    """How often the next call has been put off for other runs' reservations."""
    asks_for_time: bool = False
    seconds_told: float | None = None
    """The time budget at the latest recorded step. If it has been raised since, the workflow's clock is behind."""
    exhausted: str | None = None
    """The cap that ran out, once the closing account has been asked for."""
    account: str | None = None
    speakers: list[str] = []
    """The keys that have told this conversation what to do. Four eyes exclude them all."""
    untrusted_answers: list[str] = []
    """The questions that an outsider answered."""
    review_id: str | None = None
    """A review that holds up the next step."""
    moved_on_at: datetime | None = None
    """When the run last made a `local` change or showed the model a person's message. A write after that is new."""
    held_repeat: str | None = None
    """The effect that the model was last told it had already made, and at which step it was first told."""
    held_at: int = 0
    lost_workers: dict[str, list[str]] = {}
    """For each tool, the workers that died or froze while it ran."""
    dangerous_tools: list[str] = []
    """The tools that have killed or blocked workers in this run, and so are not called again."""


@dataclass
class RunRow:
    id: str
    conversation_id: str
    tenant: str
    agent: str
    queue: str
    goal: str
    key_id: str
    budget: Budget
    created_at: datetime
    ancestors: list[str] = field(default_factory=list)
    """For a sub-agent's run: its parent first. A run's lock may be taken before its ancestors', never after."""
    input: Any = None
    untrusted: bool = False
    business_id: str | None = None
    user: str | None = None
    narrowed: dict[str, Any] | None = None
    """The caps that the submitter set, which also hold for the conversation's later runs."""
    tools: list[str] | None = None
    status: Status = "running"
    reason: Reason | None = None
    detail: str | None = None
    stopping: Ending | None = None
    """Once set, nothing new starts."""
    output: Any = None
    notes: str | None = None
    handoff: Handoff | None = None
    undo: Undo | None = None
    taint: str | None = None
    usage: Usage = field(default_factory=Usage)
    progress: Progress = field(default_factory=Progress)
    event_seq: int = 0
    dispatched: bool = False
    """Temporal is known to have the workflow."""
    ended_at: datetime | None = None
    traceparent: str | None = None
    forked_from: str | None = None
    """The run that this one, its conversation or its parent was forked from. Every write then asks."""
    forked_at: int | None = None
    inherited: list[str] = field(default_factory=list)
    """The original's effects up to the fork."""
    held: bool = False
    erased_at: datetime | None = None

    @property
    def version(self) -> str | None:
        return self.progress.prompt and self.progress.prompt[:12]

    @property
    def screened(self) -> bool:
        return self.progress.screened

    @property
    def undoing(self) -> bool:
        return self.undo is not None and self.undo.status == "running"

    def require_content(self) -> None:
        if self.erased_at:
            raise Refused(409, "This run's content has been erased.")

    @property
    def root_id(self) -> str:
        return self.ancestors[-1] if self.ancestors else self.id

    @property
    def outcome_in_doubt(self) -> bool:
        return self.stopping is not None and self.stopping.reason == "outcome_unknown"

    @property
    def halted(self) -> bool:
        return self.stopping is not None or self.ended_at is not None


_FREE_TEXT = ("text", "arguments", "result", "summary", "why", "risk", "detail", "error", "source", "by")
"""The fields of events that are redacted. The others are Stead's own ids and counts, which a pattern must not touch."""

_TEXT_IN_A_WEBHOOK = 2000
_TEXT_IN_THE_TRACE = 100_000
_REDACTED_INLINE = 10_000
"""More text than this is redacted off the event loop."""

RUNS = Table("runs", RunRow, derived=("version", "screened", "undoing"))


class NoSuchRun(Refused):
    def __init__(self, run_id: str) -> None:
        super().__init__(404, f"There is no run {clip(visible(run_id), 80)}.")


@dataclass
class Watermark:
    """How many events a run's record is known to hold."""

    run_id: str
    events: int


watermark: ContextVar[Watermark | None] = ContextVar("watermark", default=None)
"""Set by an activity. `locked` then holds the record against it, and raises it with each commit."""


class RunTx:
    """A transaction that holds a run's lock. Changes to `run`, and emitted events, are written when it ends."""

    def __init__(self, connection: Connection, run: RunRow, now: datetime, record: Any = None) -> None:
        self.connection = connection
        self.run = run
        self.now = now
        self.appended: dict[int, dict[str, Any]] = {}
        """The messages that it adds to the transcript, by their number."""
        self._before = RUNS.dump(run)
        self._loaded = None if record is None else Loaded(record, self._before)
        self._unredacted = 0
        self._events: list[tuple[str, int, str, dict[str, Any], str | None]] = []
        self._outbox: list[tuple[EventType, dict[str, Any]]] = []

    def emit(self, type: str, **data: Any) -> None:
        self.run.event_seq += 1
        shown = dict(data)
        for name in shown.keys() & _FREE_TEXT:
            shown[name], size = clip_json(data[name], _TEXT_IN_THE_TRACE)
            self._unredacted += size
        self._events.append((self.run.id, self.run.event_seq, type, shown, data["text"] if type == "message" else None))
        if type == "run_ended":
            self.notify("run.ended", **data)

    def notify(self, type: EventType, **data: Any) -> None:
        """Tell the tenant's webhooks, if this transaction commits."""
        run = self.run
        about = {name: getattr(run, name) for name in ("conversation_id", "tenant", "agent", "business_id")}
        for name in _FREE_TEXT:
            if data.get(name):
                start, _ = clip_json(data[name], _TEXT_IN_A_WEBHOOK * 2)
                data[name] = clip(redact_json(start), _TEXT_IN_A_WEBHOOK)
        self._outbox.append((type, {"run_id": run.id, "parent_id": next(iter(run.ancestors), None), **about, **data}))

    def spoken_to_by(self, key_id: str) -> None:
        self.run.progress.speakers = list(dict.fromkeys([*self.run.progress.speakers, key_id]))

    def taint(self, source: str) -> None:
        if self.run.taint is None:
            self.run.taint = source
            self.emit("tainted", source=source)

    async def flush(self) -> None:
        # What a newer Stead stored may be content, so an erasure keeps none of it.
        loaded = None if self.run.erased_at else self._loaded
        self._before = await RUNS.update(self.connection, self.run, self._before, loaded)
        for event in self._events:
            if self._unredacted > _REDACTED_INLINE:
                await off_loop(_redact_in_place, event[3])
            else:
                _redact_in_place(event[3])
            await self.connection.write(
                "INSERT INTO events (run_id, seq, type, data, exact) VALUES ($1, $2, $3, $4, $5)", *event
            )
        for type, data in self._outbox:
            await deliveries.add(self.connection, self.run.tenant, self.run.id, type, data)
        self._events, self._outbox = [], []
        self._unredacted = 0


def _redact_in_place(data: dict[str, Any]) -> None:
    for name in data.keys() & _FREE_TEXT:
        data[name] = redact_json(data[name])


async def lock(connection: Connection, run_id: str, tenant: str | None = None) -> RunTx:
    select = "SELECT *, clock_timestamp() AS now FROM runs WHERE id = $1 FOR NO KEY UPDATE"
    record = await connection.fetchrow(select, run_id)
    if record is None or tenant not in (None, record["tenant"]):
        raise NoSuchRun(run_id)
    return RunTx(connection, RUNS.load(record), record["now"], record)


@asynccontextmanager
async def locked(db: Database, run_id: str, tenant: str | None = None) -> AsyncIterator[RunTx]:
    """Raises `RecordBehind` for a run that is at work and has fewer events than this activity knows it to have."""
    known = watermark.get()
    if known is None or known.run_id != run_id:
        known = Watermark(run_id, 0)
    async with db.transaction() as connection:
        expected = known.events
        tx = await lock(connection, run_id, tenant)
        if tx.run.event_seq < expected and not (tx.run.ended_at or tx.run.outcome_in_doubt):
            raise RecordBehind(f"it has {tx.run.event_seq} events, and is known to have had {expected}")
        yield tx
        await tx.flush()
    known.events = max(known.events, tx.run.event_seq)


async def get(connection: Connection, run_id: str, tenant: str | None = None) -> RunRow:
    found = await RUNS.select(connection, "WHERE id = $1", run_id)
    if not found or tenant not in (None, found[0].tenant):
        raise NoSuchRun(run_id)
    return found[0]


async def create(connection: Connection, run: RunRow) -> RunTx:
    await RUNS.insert(connection, [run])
    return RunTx(connection, run, run.created_at)


async def create_if_missing(connection: Connection, run: RunRow) -> None:
    """Call it in a transaction."""
    await connection.execute("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))", run.id)
    if not await connection.fetchval("SELECT true FROM runs WHERE id = $1", run.id):
        await RUNS.insert(connection, [run])


async def move(connection: Connection, run_id: str, queue: str) -> None:
    await connection.execute("UPDATE runs SET queue = $2 WHERE id = $1", run_id, queue)


async def lock_latest(connection: Connection, conversation_id: str) -> RunTx:
    """The conversation's newest run. The first run's lock makes those who would continue it take turns."""
    await lock(connection, conversation_id)
    return await lock(connection, await latest_id(connection, conversation_id))


async def latest_id(connection: Connection, conversation_id: str) -> str:
    newest = "SELECT id FROM runs WHERE conversation_id = $1 ORDER BY seq DESC LIMIT 1"
    return str(await connection.fetchval(newest, conversation_id))


async def from_here_on(connection: Connection, run: RunRow) -> list[str]:
    """This run, and the later ones of its conversation."""
    select = "SELECT id FROM runs WHERE conversation_id = $1 AND seq >= (SELECT seq FROM runs WHERE id = $2)"
    return [record["id"] for record in await connection.fetch(select, run.conversation_id, run.id)]


async def mark_dispatched(connection: Connection, run_id: str) -> bool:
    return await connection.execute("UPDATE runs SET dispatched = true WHERE id = $1", run_id) == "UPDATE 1"


async def take_back(connection: Connection, run_id: str) -> bool:
    """Delete a run that nobody was promised and no worker has begun, and a fork's copy of its transcript."""
    return bool(
        await connection.fetchval(
            """WITH taken AS (DELETE FROM runs WHERE id = $1 AND NOT dispatched RETURNING id),
            copied_messages AS (DELETE FROM messages USING taken WHERE conversation_id = taken.id),
            copied_results AS (DELETE FROM results USING taken WHERE conversation_id = taken.id)
            SELECT count(*) FROM taken""",
            run_id,
        )
    )


async def claim_request(connection: Connection, tenant: str, key: str, request_hash: str) -> str | None:
    """The run that an idempotency key already led to, or None when this transaction now holds the key."""
    insert = "INSERT INTO requests (tenant, key, hash) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING"
    while await connection.execute(insert, tenant, key, request_hash) != "INSERT 0 1":
        earlier = await connection.fetchrow("SELECT * FROM requests WHERE tenant = $1 AND key = $2", tenant, key)
        if earlier and earlier["hash"] != request_hash:
            raise Refused(409, "This Idempotency-Key was used for a different request. Use a new key.")
        if earlier:
            return str(earlier["run_id"])
    return None


async def is_repeat(tx: RunTx, key: str | None, request_hash: str) -> bool:
    """Whether a request about this run has been carried out before. If not, it has when `tx` commits."""
    if key is None:
        return False
    if await claim_request(tx.connection, tx.run.tenant, key, request_hash):
        return True
    await bind_request(tx.connection, tx.run.tenant, key, tx.run.id)
    return False


async def bind_request(connection: Connection, tenant: str, key: str, run_id: str) -> None:
    await connection.execute("UPDATE requests SET run_id = $3 WHERE tenant = $1 AND key = $2", tenant, key, run_id)
