"""Proposing a fact for long-term memory, and searching it."""

from typing import TYPE_CHECKING

from stead.activities import answers
from stead.activities.controls.control import Control, Use, text
from stead.activities.memory import recall
from stead.memory import wording
from stead.memory.search import MAX_QUERY
from stead.store import consolidations
from stead.store.calls import Call
from stead.store.memories import MAX_KEY, MemoryEntry
from stead.store.runs import RunRow
from stead.tools.results import Rendered

if TYPE_CHECKING:
    from stead.activities.services import Services

MAX_PROPOSALS = 50
_NO_SCOPE = "Memory is kept for each user, and this run has none."


async def _remember(use: Use) -> None:
    """The call's own record is the proposal. Consolidation reads it after the run."""
    tx, call = use.tx, use.call
    if recall.memory_of(use.services, tx.run) is None:
        await answers.fail(tx, call, "unavailable", _NO_SCOPE)
    elif not call.arguments["fact"].strip():
        await answers.fail(tx, call, "invalid_arguments", "fact: it must not be blank")
    elif await consolidations.proposals(tx.connection, tx.run.id) >= MAX_PROPOSALS:
        await answers.fail(tx, call, "unavailable", f"A run may propose at most {MAX_PROPOSALS} facts.")
    else:
        await answers.succeed(tx, call, Rendered("Proposed. It is considered when the run has ended."))


async def _search(services: "Services", run: RunRow, call: Call) -> list[MemoryEntry]:
    return await recall.on_request(services, run, call.arguments["query"])


async def _recall(use: Use) -> None:
    tx, call, found = use.tx, use.call, use.prepared
    if not found:
        await answers.succeed(tx, call, Rendered("Nothing relevant is remembered."))
        return
    tx.emit("recalled", step=call.step, memories=[entry.id for entry in found])
    shown = Rendered(wording.lines(found, tx.now))
    await answers.succeed(tx, call, shown, source=wording.taint(found), notes=[wording.CAUTION], inline=None)


REMEMBER = Control(
    "remember",
    "Propose one lasting fact for later runs, as a sentence that stands alone, close to the words of the user or the"
    " tool that gave it. Give a `key`, such as shipping_address, for something that can change: a newer fact replaces"
    " an older one with the same key.",
    {"fact": text(1000), "key": text(MAX_KEY)},
    _remember,
)
RECALL = Control(
    "recall",
    "Search long-term memory for facts, procedures and earlier runs: by meaning, or by a fact's exact key.",
    {"query": text(MAX_QUERY)},
    _recall,
    _search,
    read=True,
)
