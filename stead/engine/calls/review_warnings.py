"""What a reviewer should know about a call that its arguments do not show."""

from collections.abc import Sequence

from stead.core.calls import Call
from stead.core.ledger import Entry
from stead.core.text import signature
from stead.engine.calls import vouching
from stead.engine.judgements import NeedsReview
from stead.engine.services import Services
from stead.store import effects, runs
from stead.store.database import Connection
from stead.store.runs import RunRow

_FATES = {
    "done": "already succeeded",
    "partial": "already partly succeeded",
    "accepted": "has been accepted, and not finished,",
    "unknown": "may already have happened",
}


async def add_to(services: Services, run: RunRow, asks: Sequence[tuple[Call, NeedsReview]]) -> None:
    """Add to each review where its values came from, and what a fork does not know. Call it outside any transaction."""
    tainted = [(call, ask) for call, ask in asks if call.taint]
    marked = await vouching.untrusted_arguments(services, run, [ask.parsed.arguments for _, ask in tainted])
    for (call, ask), paths in zip(tainted, marked, strict=True):
        ask.content.update(taint=call.taint, untrusted_arguments=paths)
    if asks and run.forked_from:
        async with services.db.connection() as connection:
            unknown_to_fork = await done_by_the_original(connection, run)
        for _, ask in asks:
            ask.content["warnings"] = list(dict.fromkeys([*ask.content["warnings"], *unknown_to_fork]))


def repeats(run: RunRow, twins: Sequence[Entry], *, twice_in_step: bool) -> list[str]:
    """Warn of the latest of the conversation's identical writes, and of one in the same step."""
    warnings = []
    for twin in [twin for twin in twins if twin.outcome in _FATES][-3:]:
        where = "this run" if twin.run_id == run.id else twin.run_id
        warnings.append(f"The identical call {_FATES[twin.outcome]} in {where}, at step {twin.step}.")
    if twice_in_step:
        warnings.append("The identical call is asked for twice in this step.")
    return warnings


async def done_by_the_original(connection: Connection, run: RunRow) -> list[str]:
    """Warn of the writes that a fork's original made after the fork, which the fork's model knows nothing of."""
    if run.forked_from is None:
        return []
    originals: list[str] = []
    source: str | None = run.forked_from
    while source:
        original = await runs.get(connection, source)
        originals += await runs.from_here_on(connection, original)
        source = original.forked_from
    fork = await runs.get(connection, (await runs.get(connection, run.root_id)).conversation_id)
    inherited = set(fork.inherited)
    entries = await effects.of_families(connection, originals)
    later = [e for e in entries if e.id not in inherited and not e.undoes and e.outcome != "failed"]
    return [f"After the fork, the original made {signature(e.tool, e.arguments)}: {e.outcome}." for e in later[:50]]
