"""The writes that a tool's `Context` lists, read so that a run's 2,000th write costs no more than its first."""

from collections import OrderedDict
from dataclasses import dataclass, field

from stead.core.records import Effect
from stead.store import effects
from stead.store.database import Connection
from stead.store.family import MEMBERS

_CONVERSATION = """
SELECT root.conversation_id, root.inherited, root.ended_at IS NOT NULL AS ended,
    array_remove(array_agg(earlier.id), NULL) AS earlier, coalesce(sum(earlier.event_seq), 0) AS earlier_events,
    coalesce((SELECT chain FROM resumes WHERE run_id = root.id), '{}') AS resumed
FROM runs root LEFT JOIN runs earlier ON earlier.conversation_id = root.conversation_id AND earlier.seq < root.seq
WHERE root.id = $1 GROUP BY root.id"""

# A run's entries are inserted under its lock, so for each run a higher `seq` was committed later.
_COLUMNS = f"""{", ".join(Effect.model_fields)}, seq, pg_column_size(arguments) AS size,
    outcome IN ('done', 'partial') OR outcome = 'failed' AND NOT inherited_doubt AND attempts = cardinality(harmless)
    AS final"""
_NEW_OR_UNSETTLED = f"""
SELECT newer.* FROM {MEMBERS} AS members (member)
LEFT JOIN unnest($2::text[], $3::bigint[]) AS known (member, last_seq) USING (member),
LATERAL (SELECT {_COLUMNS} FROM effects WHERE run_id = member AND seq > coalesce(last_seq, 0) AND undoes IS NULL) newer
UNION ALL SELECT {_COLUMNS} FROM effects WHERE id = ANY($4)"""


@dataclass(frozen=True)
class History:
    conversation_id: str
    effects: tuple[Effect, ...]
    """Those of a run, of its sub-agents, of the runs that it resumes, and that it inherited as a fork. Oldest first."""
    earlier_effects: tuple[Effect, ...]
    """Those of the conversation's other earlier runs."""


@dataclass(frozen=True)
class _Cached:
    by_seq: dict[int, Effect] = field(default_factory=dict)
    last_seqs: dict[str, int] = field(default_factory=dict)
    unsettled: frozenset[str] = frozenset()
    earlier: tuple[Effect, ...] = ()
    earlier_events: int = 0
    """Whatever changes an earlier run's writes adds an event to that run."""
    size: int = 0
    resumed: tuple[Effect, ...] = ()


async def _writes_of(connection: Connection, run_ids: list[str]) -> tuple[Effect, ...]:
    if not run_ids:
        return ()
    return tuple(entry.effect for entry in await effects.of_families(connection, run_ids) if entry.undoes is None)


class Histories:
    """Keeps live runs' writes, and reads only those that are new or may have changed."""

    def __init__(self, max_bytes: int = 50_000_000) -> None:
        self._cache: OrderedDict[str, _Cached] = OrderedDict()
        self._size = 0
        self._max = max_bytes

    async def read(self, connection: Connection, root_id: str) -> History:
        (root,) = await connection.fetch(_CONVERSATION, root_id)
        if root["ended"]:  # From now on an undo can change any entry.
            self.forget(root_id)
        known = self._cache.get(root_id, _Cached())
        earlier = known.earlier
        resumed = known.resumed
        if root["earlier_events"] != known.earlier_events:
            earlier = await _writes_of(connection, list({*root["earlier"]} - {*root["resumed"]}))
            resumed = await _writes_of(connection, root["resumed"])

        by_seq = dict(known.by_seq)
        last_seqs = dict(known.last_seqs)
        unsettled = set()
        size = known.size or 500 * (len(earlier) + len(resumed) + 1)
        to_read_again = [*known.unsettled, *root["inherited"]]
        for record in await connection.fetch(
            _NEW_OR_UNSETTLED, [root_id], list(last_seqs), list(last_seqs.values()), to_read_again
        ):
            if record["seq"] not in by_seq:
                size += 500 + record["size"]
            by_seq[record["seq"]] = Effect.model_construct(**{name: record[name] for name in Effect.model_fields})
            last_seqs[record["run_id"]] = max(last_seqs.get(record["run_id"], 0), record["seq"])
            if not record["final"]:
                unsettled.add(record["id"])

        if not root["ended"]:
            self._remember(
                root_id,
                _Cached(by_seq, last_seqs, frozenset(unsettled), earlier, root["earlier_events"], size, resumed),
            )
        return History(root["conversation_id"], (*resumed, *map(by_seq.__getitem__, sorted(by_seq))), earlier)

    def forget(self, root_id: str) -> None:
        if known := self._cache.pop(root_id, None):
            self._size -= known.size

    def _remember(self, root_id: str, known: _Cached) -> None:
        self.forget(root_id)
        self._cache[root_id] = known
        self._size += known.size
        while self._size > self._max:
            self.forget(next(iter(self._cache)))
