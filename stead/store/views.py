"""Runs and their traces, read for people."""

from collections.abc import Sequence
from typing import NamedTuple

from stead.core.records import LIVE, Event, Reason, Run, RunUsage, Status
from stead.store import calls, effects, family, files, gateway_calls, resumes, reviews, waiting_for
from stead.store.database import Connection, Database
from stead.store.runs import RUNS, NoSuchRun
from stead.store.table import where
from stead.store.time_range import ALL_TIME, TimeRange


async def search(
    db: Database,
    before: int,
    limit: int,
    during: TimeRange = ALL_TIME,
    agents: Sequence[str] | None = None,
    calls_of: str | None = None,
    **filters: str | None,
) -> list[tuple[int, Run]]:
    """List runs, newest first. They are read in one snapshot, so that a run's status, effects and reviews agree."""
    condition, values = where(**filters)
    condition, values = during.narrow("created_at", condition, values)
    if agents is not None:
        values.append(agents)
        condition += f" AND {family.under_agents('runs.id', len(values))}"
    condition, values = gateway_calls.narrow("runs.id", calls_of, condition, values)
    select = (
        f"SELECT *, {gateway_calls.IS_ONE} AS gateway FROM runs WHERE {condition} AND seq < ${len(values) + 1}"
        f" ORDER BY seq DESC LIMIT ${len(values) + 2}"
    )
    async with db.transaction() as connection:
        await connection.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        records = await connection.fetch(select, *values, before, limit)
        ids = [record["id"] for record in records]
        entries = await effects.of_families(connection, ids)
        descendants = await family.descendants(connection, ids)
        open_reviews = await reviews.still_open(connection, ids)
        stored_files = await files.of_runs(connection, [*ids, *descendants])
        rows = [RUNS.load(record) for record in records]
        waits = await waiting_for.of_runs(connection, rows, descendants, open_reviews)
        resumed_by = await resumes.links(connection, ids)
    resumed_from = {later: earlier for earlier, later in resumed_by.items()}
    found = []
    for record, row in zip(records, rows, strict=True):
        fields = {name: getattr(row, name) for name in Run.model_fields if hasattr(row, name)}
        members = {row.id, *(run_id for run_id, ancestors in descendants.items() if row.id in ancestors)}
        fields["gateway"] = record["gateway"]
        fields["parent_id"] = row.ancestors[0] if row.ancestors else None
        fields["children"] = [run_id for run_id, ancestors in descendants.items() if ancestors[0] == row.id]
        fields["usage"] = RunUsage.of(row.usage)
        fields["effects"] = [
            entry.effect
            for entry in entries
            if (entry.run_id in members or entry.id in row.inherited) and entry.undoes is None
        ]
        fields["files"] = [file for file in stored_files if file.run_id in members]
        fields["reviews"] = [review for review in open_reviews if review.run_id in members]
        fields["resumed_by"] = resumed_by.get(row.id)
        fields["resumed_from"] = resumed_from.get(row.id)
        fields["waiting_for"] = waits.get(row.id, [])
        found.append((record["seq"], Run(**fields)))
    return found


async def run(db: Database, run_id: str, tenant: str | None = None) -> Run:
    found = await search(db, 2**62, 1, id=run_id, tenant=tenant)
    if not found:
        raise NoSuchRun(run_id)
    return found[0][1]


async def events(
    connection: Connection, run_id: str, after: int, limit: int, messages: bool = False, during: TimeRange = ALL_TIME
) -> list[Event]:
    """The redacted trace, or with `messages` only the conversation, in its exact words."""
    condition = "run_id = $1 AND seq > $2::bigint AND (NOT $4 OR type = 'message')"
    condition, values = during.narrow("at", condition, [run_id, after, limit, messages])
    records = await connection.fetch(f"SELECT * FROM events WHERE {condition} ORDER BY seq LIMIT $3", *values)
    without_text = [
        record["data"] for record in records if record["type"] == "tool_result" and "result" not in record["data"]
    ]
    if without_text:
        texts = await calls.result_texts(connection, run_id, [(data["step"], data["index"]) for data in without_text])
        for data in without_text:
            data["result"] = texts.get((data["step"], data["index"]), "")
    found = []
    for record in records:
        data = record["data"]
        if messages:
            data["text"] = record["exact"]
        found.append(Event(seq=record["seq"], type=record["type"], at=record["at"], **data))
    return found


async def agents_last_served(connection: Connection, during: TimeRange) -> set[str]:
    """The names of the agents that a worker last served within this range."""
    condition, values = during.narrow("seen_at", "true", [])
    return {record["name"] for record in await connection.fetch(f"SELECT name FROM agents WHERE {condition}", *values)}


class RunSnapshot(NamedTuple):
    """All that a request may be waiting for in a run."""

    seq: int
    status: Status
    reason: Reason | None
    undoing: bool
    reservation: str | None
    """The model call whose live text `pieces` counts."""
    pieces: int
    next_id: str | None
    """The conversation's next run."""

    @property
    def working(self) -> bool:
        return self.status == "running" or self.undoing

    @property
    def over(self) -> bool:
        return self.status not in LIVE and not self.undoing


async def snapshots(connection: Connection, run_ids: Sequence[str]) -> dict[str, RunSnapshot]:
    select = (
        "SELECT id, event_seq, status, reason, undoing, reservation, coalesce(last.seq + 1, 0),"
        " CASE WHEN ended_at IS NOT NULL THEN (SELECT id FROM runs later WHERE conversation_id = runs.conversation_id"
        " AND seq > runs.seq AND dispatched ORDER BY seq LIMIT 1) END FROM runs"
        " LEFT JOIN LATERAL (SELECT * FROM previews WHERE run_id = runs.id ORDER BY seq DESC LIMIT 1) last ON true"
        " WHERE id = ANY($1)"
    )
    return {run_id: RunSnapshot(*snapshot) for run_id, *snapshot in await connection.fetch(select, run_ids)}
