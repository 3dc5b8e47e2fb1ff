"""What runs are waiting for: their open reviews and other waits, their delays, and a worker."""

from collections.abc import Mapping, Sequence

from stead.core.records import Review, WaitingFor
from stead.store import delays, waits, workers
from stead.store.database import Connection
from stead.store.reviews import OUTCOME_LIFETIME
from stead.store.runs import RunRow


async def of_runs(
    connection: Connection, rows: Sequence[RunRow], descendants: Mapping[str, list[str]], open_reviews: Sequence[Review]
) -> dict[str, list[WaitingFor]]:
    """List each run's waits, with its sub-agents'. `descendants` gives each sub-agent's run with its ancestors."""
    at_work = {row.id: row for row in rows if row.ended_at is None or row.undoing}
    found: dict[str, list[WaitingFor]] = {run_id: [] for run_id in at_work}
    if not at_work:
        return found

    def add(run_id: str, wait: WaitingFor) -> None:
        for member in (run_id, *descendants.get(run_id, ())):
            if member in found:
                found[member].append(wait)

    for review in open_reviews:
        until = review.expires_at
        if review.kind == "outcome":
            until -= OUTCOME_LIFETIME
        add(review.run_id, WaitingFor(kind="review", since=review.created_at, until=until, summary=review.summary))
    for wait in await waits.still_open(connection, list(at_work)):
        add(wait.run_id, WaitingFor(kind=wait.kind, since=wait.since, until=wait.until, summary=wait.summary))
    for row in at_work.values():
        if row.ended_at:  # An undo waits for no review.
            found[row.id].clear()
    for run_id, delay in await delays.of_runs(connection, [*at_work, *descendants]):
        add(run_id, delay)

    need_a_worker = [row for row in at_work.values() if row.status != "waiting"]
    unserved = await workers.unserved(connection, {(row.queue, row.agent) for row in need_a_worker})
    for row in need_a_worker:
        if (row.queue, row.agent) in unserved and all(wait.kind != "worker" for wait in found[row.id]):
            select = "SELECT at FROM events WHERE run_id = $1 AND seq = $2"
            since = await connection.fetchval(select, row.id, row.event_seq) or row.created_at
            summary = f"No worker serves the agent {row.agent} on the queue {row.queue}."
            found[row.id].append(WaitingFor(kind="worker", since=since, summary=summary))
    return found
