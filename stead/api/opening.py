"""What every new run goes through, whether it is submitted, continues a conversation or is a fork."""

from datetime import UTC, datetime, time, timedelta
from typing import Any

from stead.core import tracing
from stead.core.budget import Budget, wider_caps
from stead.core.errors import Refused
from stead.core.policy import Caller
from stead.core.records import AgentCard
from stead.store import limits, runs, spend, workers
from stead.store.database import Connection
from stead.store.runs import RunRow, RunTx
from stead.store.table import new_id

_CRUMBS = 3
_SECONDS_FOR_A_PLACE = 2
_HANDED_ON = ("tenant", "input", "business_id", "user", "narrowed", "tools")


async def card_of(connection: Connection, name: str) -> AgentCard:
    if card := await workers.agent(connection, name):
        return card
    known = ", ".join(card.name for card in await workers.agents(connection))
    hint = f"The agents are: {known}." if known else "No worker has published any yet."
    raise Refused(422, f"There is no agent {name!r}. {hint}")


def handed_on(run: RunRow) -> dict[str, Any]:
    """The fields of a submission that also hold for the conversation's later runs, and for forks."""
    return {name: getattr(run, name) for name in _HANDED_ON}


async def open_run(
    connection: Connection,
    card: AgentCard,
    caller: Caller,
    traceparent: str | None,
    *,
    conversation_id: str | None = None,
    **fields: Any,
) -> RunTx:
    """`fields` are those of `RunRow`. Raises `Refused` when the tenant's limits allow no new run."""
    run_id = new_id("run")
    narrowed = Budget.model_validate(fields["narrowed"] or {}, extra="ignore")
    kept = narrowed.model_fields_set - set(wider_caps(narrowed, card.budget))
    run = RunRow(
        **fields,
        id=run_id,
        conversation_id=conversation_id or run_id,
        agent=card.name,
        queue=card.queue,
        key_id=caller.key_id,
        budget=card.budget.model_copy(update={name: getattr(narrowed, name) for name in kept}),
        created_at=datetime.now(UTC),
        traceparent=tracing.valid(traceparent),
    )
    run.progress.asks_for_time = card.on_budget == "ask"
    await _check_limits(connection, run, card)
    tx = await runs.create(connection, run)
    tx.spoken_to_by(run.key_id)
    tx.emit("message", role="user", text=run.goal)
    if run.untrusted:
        tx.taint("the goal")
    return tx


async def _check_limits(connection: Connection, run: RunRow, card: AgentCard) -> None:
    allowed = await limits.lock(connection, run.tenant)
    if allowed.usd_per_day is not None or allowed.usd_per_user_per_day is not None:
        await _check_daily_caps(connection, run, card)
    if allowed.active_runs and await limits.active_runs(connection, run.tenant) >= allowed.active_runs:
        message = (
            f"The tenant {run.tenant} is at its limit of active runs (active_runs is {allowed.active_runs:,})."
            " Try again when one has ended or waits for a person."
        )
        raise Refused(429, message, retry_after=_SECONDS_FOR_A_PLACE)


async def _check_daily_caps(connection: Connection, run: RunRow, card: AgentCard) -> None:
    day = await spend.day_left(connection, run.tenant, run.user, run.created_at)
    if day is None or day.unspent > card.least_usd * _CRUMBS:
        return
    # Reservations are worst cases, so a cap that ends runs still has a little left. New runs would only end on it too.
    if day.unspent <= card.least_usd or await spend.has_ended_a_run(
        connection, day.cap, run.tenant, run.user, run.created_at
    ):
        reset = datetime.combine(run.created_at.date() + timedelta(days=1), time(), UTC)
        message = f"The cap {day.cap} does not allow another run today. It resets at {reset:%Y-%m-%dT%H:%M:%SZ}."
        raise Refused(429, message, retry_after=(reset - run.created_at).total_seconds())
