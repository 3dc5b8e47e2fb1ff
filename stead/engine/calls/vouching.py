"""Reads the record of origins: for the gate, which asks less by it, and for the hints in a review."""

from collections.abc import Sequence
from typing import Any

from stead.core import events
from stead.core.calls import Call
from stead.core.origins import Origin, Source
from stead.core.records import Review
from stead.core.vouching import hints, rule
from stead.core.vouching.rule import Finding, Vouched, Vouchers
from stead.engine.services import Services
from stead.store import instructions, origins, runs, transcript
from stead.store.database import Connection
from stead.store.origins import Reach
from stead.store.runs import RunRow, RunTx
from stead.threads import off_loop
from stead.tools.bound_tool import BoundTool, Parsed

_MESSAGES_SEARCHED = 1000
_BYTES_SEARCHED = 8_000_000


async def examine(services: Services, run: RunRow, bound: BoundTool, call: Call, parsed: Parsed) -> Finding:
    """Find what vouches for a call of a tool with `targets`. Call it outside any transaction."""
    async with services.db.connection() as connection:
        if not await origins.has_the_taint(connection, run):
            return Finding("Its conversation has no record of where its values came from, so nothing vouches for them.")
        # The calls are read last, so that none is missing which came before one of these results.
        known = await _trusted(services, connection, run)
        reach = await origins.reach(connection, run, call)
    if private := _private_tool(services, reach):
        return Finding(f"It has also read private data, from {private}.")
    if reach.calls is None:  # Any result might be an echo.
        known = [origin for origin in known if origin.kind not in ("result", "field")]
    vouchers = Vouchers(known, reach.calls or ())
    return await off_loop(rule.examine, bound.declaration, parsed.arguments, parsed.defaults, vouchers)


def _private_tool(services: Services, reach: Reach) -> str | None:
    """A tool that was private when it was called, or has been marked so since."""
    if reach.private:
        return str(reach.private)
    for agent, name in sorted(reach.tools):
        bound = services.agents[agent].tools.get(name) if agent in services.agents else None
        if bound and bound.tool.private:
            return name
    return None


async def _trusted(services: Services, connection: Connection, run: RunRow) -> list[Origin]:
    """The instructions of the run and its ancestors, and their conversations' origins that are not outsiders'."""
    texts = []
    for member in [run, *[await runs.get(connection, ancestor) for ancestor in run.ancestors]]:
        told = services.agents[member.agent].agent.instructions if member.agent in services.agents else ""
        if callable(told):
            told = await instructions.load(connection, member.id) or ""
        texts.append(told)
    recorded = await origins.of_lineage(connection, run, untrusted=False)
    return [Origin("instructions", Source("the instructions"), texts), *recorded]


def announce(tx: RunTx, call: Call, vouched: Sequence[Vouched]) -> None:
    listed = [
        {"path": each.path, "value": each.value, "kind": each.origin.kind, "source": str(each.origin.source)}
        for each in vouched
    ]
    tx.emit(events.TargetsVouched(step=call.step, index=call.index, tool=call.tool, values=listed))


async def remember_approval(tx: RunTx, bound: BoundTool, approval: Review, approved: Parsed) -> None:
    """Let an approved call's targets vouch for themselves, unless it was the user, who may be the outsider."""
    if bound.tool.targets and not approval.user:
        targets = bound.declaration.targets_in(approved.defaults | approved.arguments)
        await origins.add(tx, "approval", Source(f"the review {approval.id}"), [leaf.text for leaf in targets])


async def untrusted_arguments(services: Services, run: RunRow, asked: Sequence[dict[str, Any]]) -> list[list[str]]:
    """For each call's arguments, the paths of the values that only outsiders gave. Call it outside any transaction."""
    if not asked:
        return []
    async with services.db.connection() as connection:
        known = await _trusted(services, connection, run)
        known += await origins.of_lineage(connection, run, untrusted=True)
        if not any(origin.taints for origin in known):
            known += await _from_transcripts(connection, run)
    return [await off_loop(hints.only_untrusted, arguments, known) for arguments in asked]


async def _from_transcripts(connection: Connection, run: RunRow) -> list[Origin]:
    messages = []
    for run_id in [run.id, *run.ancestors]:
        conversation = (await runs.get(connection, run_id)).conversation_id
        messages += await transcript.latest(connection, conversation, _MESSAGES_SEARCHED, _BYTES_SEARCHED)
    return hints.from_transcript(messages)
