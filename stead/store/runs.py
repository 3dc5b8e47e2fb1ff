"""A run's row. Whatever changes a run, or anything in it, does so under this row's lock."""

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Self

from stead.core import events
from stead.core.budget import Budget, Usage
from stead.core.clipping import clip_json
from stead.core.errors import Conflict, NotFound, RecordBehind
from stead.core.events import EventData
from stead.core.messages import Message
from stead.core.progress import Progress
from stead.core.records import Ending, Handoff, Reason, Status, Undo
from stead.core.redact import redact_json
from stead.core.text import clip, visible
from stead.store import deliveries, pauses
from stead.store.database import Connection, Database
from stead.store.limits import HAS_A_DAILY_CAP
from stead.store.table import Table
from stead.store.webhooks import EventType
from stead.threads import off_loop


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
        """The agent's version: the start of the hash of the prompt that the run froze."""
        prompt = self.progress.opening.prompt
        if prompt is None:
            return None
        return prompt[:12]

    @property
    def concurrency_key(self) -> str | None:
        return self.progress.concurrency_key

    @property
    def gateway_caller(self) -> str | None:
        """Who made the gateway's call that this run is, or is a sub-agent of."""
        return self.progress.gateway.gateway_caller

    @property
    def is_gateway_call(self) -> bool:
        return self.gateway_caller is not None and not self.ancestors

    @property
    def screened(self) -> bool:
        return self.progress.opening.screened

    @property
    def took_a_step(self) -> bool:
        """The steps that a fork kept are not its own."""
        return self.progress.step > (self.forked_at or 0)

    @property
    def goal_refused(self) -> bool:
        """The goal did not pass the agent's `input` or `on_goal`, so no model may see it."""
        turned_away = self.reason in ("declined", "blocked") and not self.took_a_step
        return turned_away and self.progress.opening.frozen and self.screened

    @property
    def undoing(self) -> bool:
        return self.undo is not None and self.undo.status == "running"

    def require_content(self) -> None:
        if self.erased_at:
            raise Conflict("This run's content has been erased.")

    def require_a_model(self) -> None:
        if self.is_gateway_call:
            raise Conflict(f"This run is one call of the gateway {self.agent}. To go on, make the call again.")

    @property
    def root_id(self) -> str:
        return self.ancestors[-1] if self.ancestors else self.id

    @property
    def outcome_in_doubt(self) -> bool:
        return self.stopping is not None and self.stopping.reason == "outcome_unknown"

    @property
    def halted(self) -> bool:
        return self.stopping is not None or self.ended_at is not None


_TEXT_IN_A_WEBHOOK = 2000
_TEXT_IN_THE_TRACE = 100_000
_REDACTED_INLINE = 10_000
"""More text than this is redacted off the event loop."""

_LOCK = f"""SELECT *, clock_timestamp() AS now, EXISTS (
    SELECT FROM limits WHERE tenant = runs.tenant AND {HAS_A_DAILY_CAP}
) AS capped, {pauses.OVER_A_RUN} AS pauses FROM runs WHERE id = $1 FOR NO KEY UPDATE"""

RUNS = Table("runs", RunRow, derived=("version", "screened", "undoing"))


class NoSuchRun(NotFound):
    def __init__(self, run_id: str) -> None:
        super().__init__(f"There is no run {clip(visible(run_id), 80)}.")


@dataclass
class Watermark:
    """How many events a run's record is known to hold."""

    run_id: str
    events: int


watermark: ContextVar[Watermark | None] = ContextVar("watermark", default=None)
"""Set by an activity. `locked` checks the run's event count against it, and moves it up with each commit."""


@dataclass
class _PendingEvent:
    seq: int
    event: EventData
    data: dict[str, Any]

    def redact(self) -> None:
        for name in self.event.free_text:
            if name in self.data:
                self.data[name] = redact_json(self.data[name])


class RunTx:
    """A transaction that holds a run's lock. Changes to `run`, and emitted events, are written when it ends."""

    def __init__(self, connection: Connection, run: RunRow, now: datetime, may_be_capped: bool = True) -> None:
        self.connection = connection
        self.run = run
        self.now = now
        self.may_be_capped = may_be_capped
        """False if the tenant is known to have no daily cap, which saves each step two round trips."""
        self.pauses: list[list[str]] = []
        """The pauses that were in force over the run when its lock was asked for."""
        self.appended: dict[int, Message] = {}
        """The messages that it adds to the transcript, by their number."""
        self._events: list[_PendingEvent] = []
        self._unredacted = 0
        self._outbox: list[tuple[EventType, dict[str, Any]]] = []

    def emit(self, event: EventData) -> None:
        """Add an event to the run's trace, with its free text cut and redacted."""
        self.run.event_seq += 1
        data = event.to_json()
        for name in event.free_text:
            if name in data:
                data[name], size = clip_json(data[name], _TEXT_IN_THE_TRACE)
                self._unredacted += size
        self._events.append(_PendingEvent(self.run.event_seq, event, data))

    def notify(self, type: EventType, names: dict[str, Any], free_text: dict[str, str | None]) -> None:
        """Tell the tenant's webhooks, if this transaction commits. `free_text` is redacted, and `names` is not."""
        run = self.run
        data = {"run_id": run.id, "parent_id": next(iter(run.ancestors), None)}
        data |= {name: getattr(run, name) for name in ("conversation_id", "tenant", "agent", "business_id")}
        data |= names
        for name, text in free_text.items():
            start, _ = clip_json(text, _TEXT_IN_A_WEBHOOK * 2)
            if start:
                data[name] = clip(redact_json(start), _TEXT_IN_A_WEBHOOK)
            else:
                data[name] = start
        self._outbox.append((type, data))

    def spoken_to_by(self, key_id: str) -> None:
        speakers = self.run.progress.people.speakers
        if key_id not in speakers:
            speakers.append(key_id)

    def taint(self, source: str) -> None:
        """Use `origins.add`, which also records what was read. After a taint without that, no target is vouched for."""
        if self.run.taint is None:
            self.run.taint = source
            self.emit(events.Tainted(source=source))

    async def flush(self) -> None:
        # What a newer Stead stored may be content, so an erasure keeps none of it.
        await RUNS.update(self.connection, self.run, keep_unknown=not self.run.erased_at)
        for pending in self._events:
            if self._unredacted > _REDACTED_INLINE:
                await off_loop(pending.redact)
            else:
                pending.redact()
            exact = pending.event.text if isinstance(pending.event, events.MessageSent) else None
            await self.connection.write(
                "INSERT INTO events (run_id, seq, type, data, exact) VALUES ($1, $2, $3, $4, $5)",
                *(self.run.id, pending.seq, pending.event.type_name, pending.data, exact),
            )
        for type, data in self._outbox:
            await deliveries.add(self.connection, self.run.tenant, self.run.id, type, data)
        self._events = []
        self._unredacted = 0
        self._outbox = []


async def lock(connection: Connection, run_id: str, tenant: str | None = None) -> RunTx:
    record = await connection.fetchrow(_LOCK, run_id)
    if record is None or tenant not in (None, record["tenant"]):
        raise NoSuchRun(run_id)
    tx = RunTx(connection, RUNS.load(record, to_change=True), record["now"], record["capped"])
    tx.pauses = record["pauses"]
    return tx


@asynccontextmanager
async def locked(db: Database, run_id: str, tenant: str | None = None) -> AsyncIterator[RunTx]:
    """Hold a run's lock for one transaction.

    Raises `RecordBehind` for a run that is at work and has fewer events than this activity knows it to have.
    """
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


class RunLock:
    """A run's lock, for work that holds it for some of its steps and lets go of it for slow ones.

    Leaving the `async with` block commits what is open, or with an exception rolls it back.
    """

    def __init__(self, db: Database, run_id: str, on_commit: Callable[[RunTx], None] | None = None) -> None:
        self._db = db
        self._run_id = run_id
        self._on_commit = on_commit
        self._open = AsyncExitStack()
        self._tx: RunTx | None = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: Any) -> None:
        if error[0] is None:
            await self.commit()
        else:
            await self._open.__aexit__(*error)

    async def acquire(self) -> RunTx:
        """The open transaction, or a new one."""
        if self._tx is None:
            self._tx = await self._open.enter_async_context(locked(self._db, self._run_id))
        return self._tx

    async def commit(self) -> None:
        """End the open transaction, if there is one, and let go of the lock."""
        tx = self._tx
        self._tx = None
        await self._open.aclose()
        if tx and self._on_commit:
            self._on_commit(tx)


async def get(connection: Connection, run_id: str, tenant: str | None = None) -> RunRow:
    found = await RUNS.select(connection, "WHERE id = $1", run_id)
    if not found or tenant not in (None, found[0].tenant):
        raise NoSuchRun(run_id)
    return found[0]


async def get_root(connection: Connection, run_id: str) -> RunRow:
    """This run or, for a sub-agent's, the one at the top of its family."""
    run = await get(connection, run_id)
    if run.ancestors:
        return await get(connection, run.root_id)
    return run


async def halted(connection: Connection, run_ids: list[str]) -> set[str]:
    """Those of these runs that have been stopped, or have ended."""
    select = "SELECT id FROM runs WHERE id = ANY($1) AND (stopping IS NOT NULL OR ended_at IS NOT NULL)"
    return {run_id for (run_id,) in await connection.fetch(select, run_ids)}


async def create(connection: Connection, run: RunRow) -> RunTx:
    await RUNS.insert(connection, [run])
    return RunTx(connection, run, run.created_at)


async def create_if_missing(connection: Connection, run: RunRow) -> None:
    """Insert a run unless its row exists. Call it in a transaction."""
    await connection.execute("SELECT pg_advisory_xact_lock(hashtextextended($1, 0))", run.id)
    if not await connection.fetchval("SELECT true FROM runs WHERE id = $1", run.id):
        await RUNS.insert(connection, [run])


async def move(connection: Connection, run_id: str, queue: str) -> None:
    await connection.execute("UPDATE runs SET queue = $2 WHERE id = $1", run_id, queue)


async def lock_latest(connection: Connection, conversation_id: str) -> RunTx:
    """Lock the conversation's newest run. Locking its first run too makes those who would continue it take turns."""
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
