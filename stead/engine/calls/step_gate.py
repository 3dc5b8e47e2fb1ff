"""Judges all the calls of a step together, so that their reviews open at once, and records what the gate says."""

from stead.core.calls import Call
from stead.engine import tool_results
from stead.engine.call_reviews import open_on_terms
from stead.engine.calls import gate, repeats, review_warnings
from stead.engine.deployed_agent import DeployedAgent
from stead.engine.judgements import Allow, Judgement, NeedsReview, Refusal, Repeat
from stead.engine.services import Services
from stead.store import calls, runs
from stead.store.calls import CALLS
from stead.store.runs import RunRow, RunTx
from stead.tools.bound_tool import Parsed


async def gate_step(services: Services, run: RunRow, step: list[Call]) -> tuple[RunRow, list[Call]]:
    """Judge a step's calls, open their reviews in one transaction, and return the run and the calls anew."""
    deployed = services.deployed(run)
    judged = await _judge_all(services, run, step)
    asks = [(call, ask) for call in step if not call.is_part and isinstance(ask := judged.get(call.index), NeedsReview)]
    await review_warnings.add_to(services, run, asks)
    prepared = {}
    for call in step:
        if not call.gated and (tool := services.runtime_tools.of_call(call)):
            prepared[call.index] = await tool.prepare_gate(run, call)

    async with runs.locked(services.db, run.id) as tx:
        step = await calls.of_step(tx.connection, run.id, step[0].step, to_change=True)
        parts = [call for call in step if call.is_part]
        for call in step:
            if call.gated or call.is_part or tx.run.halted:
                continue
            if tool := services.runtime_tools.of_call(call):
                own_parts = parts if tool.has_parts else []
                await tool.gate(tx, call, own_parts, judged, prepared.get(call.index))
                # A part that would be refused now may be fine once earlier ones have run, so it is left for its turn.
                for each in (call, *own_parts):
                    await _mark_gated(tx, each)
            else:
                await apply(tx, deployed, call, judged[call.index])
    return tx.run, step


async def _judge_all(services: Services, run: RunRow, step: list[Call]) -> dict[int, Judgement]:
    """What the gate says of each call of a user's tool whose arguments are known, by its index."""
    deployed = services.deployed(run)
    judged: dict[int, Judgement] = {}
    writes: list[tuple[Call, Parsed]] = []
    for call in step:
        if call.gated or call.needs or services.runtime_tools.of_call(call):
            continue
        bound = deployed.find(call.tool, call.version)
        if bound is None:
            judged[call.index] = gate.retired(services, call)
            continue
        judgement = await gate.judge(services, run, bound, call, earlier_in_step=writes)
        judged[call.index] = judgement
        if bound.writes and isinstance(judgement, NeedsReview | Allow):
            writes.append((call, judgement.parsed))
    return judged


async def apply(tx: RunTx, deployed: DeployedAgent, call: Call, judgement: Judgement) -> None:
    """Record a judgement: as the call's result, as its review, or only as the fact that it has been judged."""
    match judgement:
        case Refusal():
            await tool_results.fail(tx, call, judgement.kind, judgement.message, source=judgement.source)
        case Repeat():
            bound = deployed.find(call.tool, call.version)
            await repeats.hold_back(tx, call, judgement, trusted=bool(bound and bound.tool.trusted))
        case NeedsReview():
            review = await open_on_terms(tx, deployed, "call", judgement.terms, judgement.content)
            call.edited |= judgement.parsed.arguments != call.arguments
            call.arguments = judgement.parsed.arguments
            call.fingerprint = judgement.parsed.fingerprint
            call.review_id = review.id
            call.attempts = 0
            await _mark_gated(tx, call)
        case Allow():
            await _mark_gated(tx, call)


async def _mark_gated(tx: RunTx, call: Call) -> None:
    call.gated = True
    await CALLS.update(tx.connection, call)
