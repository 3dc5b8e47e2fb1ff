"""Starts the run of a gateway's call, or finds the one that the same call has started, and reads how it stands."""

from dataclasses import dataclass, replace
from typing import Any

from stead.core import gateway, tool_names
from stead.core.calls import Call
from stead.core.errors import Invalid, NotFound, TooLarge
from stead.core.policy import Caller
from stead.core.progress import GatewayCall, Opening, Progress
from stead.core.records import AgentCard, OfferedAgent, ToolCard
from stead.core.redact import redact_json
from stead.core.schema import complaints
from stead.core.text import clip, dumps, signature, visible
from stead.gateway.replies import CallRecord
from stead.runs import admission
from stead.runs.admission import NewRun, Target, Terms
from stead.runs.requests import MAX_TEXT
from stead.store import calls, effects, files, gateway_calls, reviews, runs, waits
from stead.store.calls import CALLS
from stead.store.database import Connection, Database
from stead.temporal import Temporal
from stead.threads import off_loop

_SECONDS_AROUND_AN_AGENT = 60
"""The call's run outlasts its agent's, so that the agent's own ending is the one that is reported."""


@dataclass(frozen=True)
class ToolCall:
    """What an MCP client has sent."""

    tool: str
    arguments: dict[str, Any]
    user: str | None = None
    traceparent: str | None = None


@dataclass(frozen=True)
class Placed:
    run_id: str
    joined: bool
    """The run is that of an earlier sending of the same call."""


@dataclass(frozen=True)
class _Prepared:
    new: NewRun
    call: Call
    remembered: bool


async def place(db: Database, temporal: Temporal, caller: Caller, card: AgentCard, sent: ToolCall) -> Placed:
    """Raises `NotFound` for a tool that is not offered, and what `admit` does."""
    fingerprints, prepared = await off_loop(_prepare, caller, card, sent)
    async with db.transaction() as connection:
        await gateway_calls.lock(connection, fingerprints[0])
        earlier = await gateway_calls.latest(connection, fingerprints)
        # A call that is open keeps its answer, also after a deploy has removed its tool.
        if earlier and gateway.joins(earlier):
            placed = Placed(earlier.run_id, joined=True)
        elif prepared is None:
            raise NotFound(f"There is no tool {clip(visible(sent.tool), 130)}.")
        else:
            await _admit(connection, prepared, fingerprints[0])
            placed = Placed(prepared.new.id, joined=False)
    await admission.dispatch(db, temporal, placed.run_id)
    return placed


def _prepare(caller: Caller, card: AgentCard, sent: ToolCall) -> tuple[tuple[str, str], _Prepared | None]:
    """The call's fingerprints, and its run if its tool is offered. The caller chose its size: use a thread."""
    assert card.gateway
    if len(dumps(sent.arguments)) > MAX_TEXT:
        raise TooLarge(f"The arguments may have at most {MAX_TEXT:,} characters as JSON.")
    caller_id = gateway.caller_id(card.name, caller)
    offered: dict[str, ToolCard | OfferedAgent] = {tool.name: tool for tool in card.tools}
    offered |= {agent.tool: agent for agent in card.gateway.agents_for(caller.tenant)}
    wanted = offered.get(sent.tool)
    schema = wanted.input_schema if wanted else {}
    fingerprints = gateway.fingerprints(caller_id, sent.user, sent.tool, sent.arguments, schema)
    if wanted is None:
        return fingerprints, None

    new = NewRun(
        target=Target.of(card),
        terms=Terms(tenant=caller.tenant, user=sent.user),
        goal=signature(sent.tool, redact_json(sent.arguments), 400),
        untrusted=not card.gateway.trusted,
        key_id=caller.key_id,
        traceparent=sent.traceparent,
        progress=Progress(
            step=gateway.STEP, opening=Opening(prompt=card.version), gateway=GatewayCall(gateway_caller=caller_id)
        ),
    )
    if isinstance(wanted, OfferedAgent):
        return fingerprints, _for_agent(new, wanted, sent.arguments)
    call = Call(new.id, gateway.STEP, 0, "call", wanted.name, wanted.version, sent.arguments)
    call.read = wanted.effect == "read"
    return fingerprints, _Prepared(new, call, wanted.writes and not wanted.repeatable)


def _for_agent(new: NewRun, agent: OfferedAgent, arguments: dict[str, Any]) -> _Prepared:
    """An agent is called as a sub-agent, and with its own budget."""
    if problem := complaints(agent.input_schema, arguments):
        raise Invalid(problem)
    budget = agent.budget.model_copy(update={"seconds": min(agent.budget.seconds + _SECONDS_AROUND_AN_AGENT, 10**8)})
    new = replace(new, budget=budget, terms=replace(new.terms, input=arguments.get("input")))
    delegation = {"agent": agent.name, "goal": arguments["goal"]}
    call = Call(new.id, gateway.STEP, 0, "call", tool_names.DELEGATE, "", delegation, read=True, gated=True)
    return _Prepared(new, call, remembered=True)


async def _admit(connection: Connection, prepared: _Prepared, fingerprint: str) -> None:
    tx = await admission.admit(connection, prepared.new)
    await CALLS.insert(connection, [replace(prepared.call, taint=tx.run.taint)])
    await gateway_calls.add(connection, tx.run.id, fingerprint, remembered=prepared.remembered)
    await tx.flush()


async def require_own(db: Database, caller: Caller, card: AgentCard, run_id: str, user: str | None) -> None:
    """Refuse another caller's call, or another user's, as if there were none."""
    async with db.connection() as connection:
        if not await gateway_calls.is_own(connection, run_id, card.name, caller, user):
            raise NotFound(f"You have made no call with the id {clip(visible(run_id), 80)}.")


async def read(db: Database, run_id: str) -> CallRecord:
    """The run is read first. Once it has ended, all that follows is at least as far on."""
    async with db.connection() as connection:
        run = await runs.get(connection, run_id)
        call = await calls.get(connection, run_id, gateway.STEP, 0)
        record = CallRecord(run, call)
        if call.effect_id or call.child_id:
            record.effects = await effects.listed(connection, run_id)
        if call.review_id:
            record.review = (await reviews.get(connection, call.review_id)).review
        if run.ended_at:
            record.files = await files.returned_in_family(connection, run_id)
        else:
            still_open = await reviews.still_open(connection, [run_id])
            record.waits = ["sign_in" if review.link else review.kind for review in still_open]
            record.waits += [wait.kind for wait in await waits.still_open(connection, [run_id])]
    return record
