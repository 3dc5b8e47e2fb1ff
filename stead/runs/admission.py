"""The one way into a run, for a submission, a message, a resume, a fork or a sub-agent."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal
from typing import Any, Self

from stead.core import events, gateway, tracing
from stead.core.budget import Budget, wider_caps
from stead.core.errors import Forbidden, Invalid, LimitReached
from stead.core.origins import Source
from stead.core.policy import Caller
from stead.core.progress import Progress
from stead.core.records import AgentCard
from stead.runs import queueing
from stead.store import concurrency_keys, limits, origins, runs, spend, workers
from stead.store.database import Connection, Database
from stead.store.runs import NoSuchRun, RunRow, RunTx
from stead.store.table import new_id
from stead.temporal import Temporal, TemporalAway

_STEPS_WORTH_STARTING = 3
_SECONDS_FOR_A_PLACE = 2


@dataclass(frozen=True, kw_only=True)
class Terms:
    """What a submission fixes for its whole conversation, and for forks of it."""

    tenant: str
    input: Any = None
    business_id: str | None = None
    user: str | None = None
    narrowed: dict[str, Any] | None = None
    """The caps that the submitter set."""
    tools: list[str] | None = None
    concurrency_key: str | None = None

    @classmethod
    def of(cls, run: RunRow) -> Self:
        return cls(
            tenant=run.tenant,
            input=run.input,
            business_id=run.business_id,
            user=run.user,
            narrowed=run.narrowed,
            tools=run.tools,
            concurrency_key=run.concurrency_key,
        )


@dataclass(frozen=True)
class Target:
    """The agent that a run is for, and where it is served."""

    agent: str
    queue: str
    budget: Budget
    asks_for_time: bool = False
    least_usd: Decimal = Decimal(0)
    """The smallest reservation that a first step can need."""
    tenants: Sequence[str] | None = None

    @classmethod
    def of(cls, card: AgentCard) -> Self:
        return cls(card.name, card.queue, card.budget, card.on_budget == "ask", card.least_usd, card.tenants)


@dataclass(frozen=True, kw_only=True)
class NewRun:
    target: Target
    terms: Terms
    goal: str
    untrusted: bool
    key_id: str
    traceparent: str | None

    # For a run that goes on from another.
    conversation_id: str | None = None
    taint: str | None = None
    notes: str | None = None
    progress: Progress = field(default_factory=Progress)

    budget: Budget | None = None
    """For a resume, in place of the target's."""

    # For a fork.
    forked_from: str | None = None
    forked_at: int | None = None
    inherited: list[str] = field(default_factory=list)

    # For a sub-agent's run.
    id: str = field(default_factory=lambda: new_id("run"))
    ancestors: list[str] = field(default_factory=list)
    created_at: datetime = field(default_factory=lambda: datetime.now(UTC))


async def card_of(connection: Connection, name: str, caller: Caller) -> AgentCard:
    """An agent that the caller may not see is refused as if it did not exist."""
    card = await workers.agent(connection, name)
    if card and caller.sees(card):
        if card.gateway:
            raise Invalid(f"{name} is a gateway, which takes no goal. Call its tools over MCP, at /mcp/{name}.")
        return card
    if caller.kind == "token":
        raise Invalid(f"There is no agent {name!r}.")
    if known := [card.name for card in await workers.agents(connection) if caller.sees(card) and not card.gateway]:
        raise Invalid(f"There is no agent {name!r}. The agents are: {', '.join(known)}.")
    raise Invalid(f"There is no agent {name!r}. No worker has published any yet that this key may use.")


async def admit(connection: Connection, new: NewRun) -> RunTx:
    """Record a new run. Raises `Forbidden` if the agent is closed to the tenant, and `LimitReached` at its limits.

    While another run with its concurrency key is live, the new one is queued.
    The caller posts the run's first message, flushes the transaction, and once that has committed calls `dispatch`.
    A sub-agent's run needs no dispatch and meets no limit: its parent's workflow starts it, within its own budget.
    """
    if new.target.tenants is not None and new.terms.tenant not in new.target.tenants:
        raise Forbidden(
            f"The agent {new.target.agent} is closed to the tenant {new.terms.tenant}."
            " Use a key of one of its `tenants`, or add this one to them."
        )
    run = RunRow(
        tenant=new.terms.tenant,
        input=new.terms.input,
        business_id=new.terms.business_id,
        user=new.terms.user,
        narrowed=new.terms.narrowed,
        tools=new.terms.tools,
        id=new.id,
        conversation_id=new.conversation_id or new.id,
        agent=new.target.agent,
        queue=new.target.queue,
        budget=new.budget or narrowed_budget(new.target.budget, new.terms.narrowed),
        goal=new.goal,
        untrusted=new.untrusted,
        key_id=new.key_id,
        traceparent=tracing.valid(new.traceparent),
        taint=new.taint,
        notes=new.notes,
        progress=new.progress,
        forked_from=new.forked_from,
        forked_at=new.forked_at,
        inherited=new.inherited,
        ancestors=new.ancestors,
        dispatched=bool(new.ancestors),
        created_at=new.created_at,
    )
    run.progress.spending.asks_for_time = new.target.asks_for_time
    if not run.ancestors:
        run.progress.concurrency_key = new.terms.concurrency_key
    if key := queueing.key_of(run):
        await concurrency_keys.lock(connection, key)
    if not run.ancestors:
        await _check_limits(connection, run, new.target.least_usd)
    tx = await runs.create(connection, run)
    tx.spoken_to_by(run.key_id)
    if not (run.progress.opening.resumes or run.is_gateway_call):
        tx.emit(events.MessageSent(role="user", text=run.goal))
    await _record_origins(tx)
    if key:
        await queueing.enter(tx, key)
    return tx


async def _record_origins(tx: RunTx) -> None:
    """Record the goal and the input, where they are new to the conversation and the model did not write them."""
    run = tx.run
    if run.is_gateway_call:  # Its goal is the caller's arguments. A model wrote those, so they vouch for nothing.
        if run.untrusted:
            await origins.add(tx, "untrusted", Source(gateway.TAINT), [])
        return
    brings_a_goal = not (run.ancestors or run.progress.opening.resumes or run.forked_at is not None)
    if run.untrusted or brings_a_goal:
        await origins.add_words(tx, origins.GOAL, run.goal, untrusted=run.untrusted)
    if brings_a_goal and run.conversation_id == run.id:
        await origins.add_input(tx, run.input, untrusted=run.untrusted)


async def dispatch(db: Database, temporal: Temporal, run_id: str) -> None:
    """Start a run's workflow. If that fails, take the run back, so that trying again cannot make two."""
    try:
        async with db.connection() as connection:
            run = await runs.get(connection, run_id)
    except NoSuchRun as error:
        raise TemporalAway("an identical request was taken back") from error
    if run.dispatched:
        return
    try:
        await temporal.start_run(run)
    except TemporalAway:
        async with db.connection() as connection:
            if await runs.take_back(connection, run_id):
                raise
    async with db.connection() as connection:
        if not await runs.mark_dispatched(connection, run_id):
            raise TemporalAway("an identical request was taken back")


def narrowed_budget(budget: Budget, caps: dict[str, Any] | None) -> Budget:
    """The agent's budget, with those of the submitter's caps that are not wider than it."""
    asked = Budget.model_validate(caps or {}, extra="ignore")
    kept = asked.model_fields_set - set(wider_caps(asked, budget))
    return budget.model_copy(update={name: getattr(asked, name) for name in kept})


async def _check_limits(connection: Connection, run: RunRow, least_usd: Decimal) -> None:
    allowed = await limits.lock(connection, run.tenant)
    if allowed.usd_per_day is not None or allowed.usd_per_user_per_day is not None:
        await _check_daily_caps(connection, run, least_usd)
    if allowed.active_runs and await limits.active_runs(connection, run.tenant) >= allowed.active_runs:
        message = (
            f"The tenant {run.tenant} is at its limit of active runs (active_runs is {allowed.active_runs:,})."
            " Try again when one has ended or waits for a person."
        )
        raise LimitReached(message, retry_after=_SECONDS_FOR_A_PLACE)


async def _check_daily_caps(connection: Connection, run: RunRow, least_usd: Decimal) -> None:
    day = await spend.day_left(connection, run.tenant, run.user, run.created_at)
    if day is None or day.unspent > least_usd * _STEPS_WORTH_STARTING:
        return
    # Reservations are worst cases, so a cap that ends runs still has a little left. New runs would only end on it too.
    if day.unspent <= least_usd or await spend.has_ended_a_run(
        connection, day.cap, run.tenant, run.user, run.created_at
    ):
        reset = datetime.combine(run.created_at.date() + timedelta(days=1), time(), UTC)
        message = f"The cap {day.cap} does not allow another run today. It resets at {reset:%Y-%m-%dT%H:%M:%SZ}."
        raise LimitReached(message, retry_after=(reset - run.created_at).total_seconds())
