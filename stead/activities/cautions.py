"""What a reviewer should know about a call that its arguments do not show."""

from collections.abc import Sequence
from typing import Any

from stead.activities.served import Served
from stead.core import provenance
from stead.core.ledger import Entry
from stead.core.records import Effect
from stead.core.text import signature
from stead.store import effects, runs, transcript
from stead.store.calls import Call
from stead.store.runs import RunRow, RunTx
from stead.tools.callee import Callee

_MESSAGES_SEARCHED = 1000
_FATES = {"done": "already succeeded", "partial": "already partly succeeded", "unknown": "may already have happened"}


def repeats(run: RunRow, callee: Callee, call: Call, twins: Sequence[Entry], history: Sequence[Effect]) -> list[str]:
    """`twins` are the conversation's identical writes. `history` also holds the step's earlier calls."""
    found = [
        f"The identical call {_FATES[twin.outcome]} in {'this run' if twin.run_id == run.id else twin.run_id},"
        f" at step {twin.step}."
        for twin in twins
        if twin.outcome in _FATES
    ]
    same_step = [e.arguments for e in history if e.tool == call.tool and not e.id]
    twice = callee.fingerprint(call.arguments) in map(callee.fingerprint, same_step)
    return found[-3:] + (["The identical call is asked for twice in this step."] if twice else [])


async def done_by_the_original(tx: RunTx) -> list[str]:
    """What a fork's model does not know has happened."""
    if tx.run.forked_from is None:
        return []
    originals: list[str] = []
    source: str | None = tx.run.forked_from
    while source:
        original = await runs.get(tx.connection, source)
        originals += await runs.from_here_on(tx.connection, original)
        source = original.forked_from
    fork = await runs.get(tx.connection, (await runs.get(tx.connection, tx.run.root_id)).conversation_id)
    entries = await effects.of_families(tx.connection, originals)
    later = [e for e in entries if e.id not in fork.inherited and not e.undoes and e.outcome != "failed"]
    return [f"After the fork, the original made {signature(e.tool, e.arguments)}: {e.outcome}." for e in later[:50]]


async def untrusted_arguments(tx: RunTx, served: Served, arguments: dict[str, Any]) -> list[str]:
    messages = []
    for run_id in [tx.run.id, *tx.run.ancestors]:
        conversation = (await runs.get(tx.connection, run_id)).conversation_id
        messages += await transcript.latest(tx.connection, conversation, _MESSAGES_SEARCHED)
    return provenance.only_untrusted(arguments, messages, served.agent.instructions)
