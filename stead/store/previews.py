"""A reply's live text, while the model writes it. It belongs to the call's reservation, and is deleted with it."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from stead.store.database import Connection


class Piece(NamedTuple):
    run_id: str
    reservation: str
    seq: int
    step: int
    kind: Literal["delta", "narration"]
    public: bool
    """Whether the user may see it before the answer is recorded."""
    text: str


async def watch(connection: Connection, run_id: str, seconds: float) -> None:
    """Ask workers to store a run's live text for this long. They store none that nobody has asked for."""
    await connection.execute(
        "INSERT INTO watched VALUES ($1, now() + make_interval(secs => $2))"
        " ON CONFLICT (run_id) DO UPDATE SET until = excluded.until",
        *(run_id, seconds),
    )
    await connection.execute(
        "DELETE FROM watched WHERE run_id IN (SELECT run_id FROM watched WHERE until < now() FOR UPDATE SKIP LOCKED)"
    )


async def watched(connection: Connection, run_ids: Sequence[str]) -> set[str]:
    select = "SELECT run_id FROM watched WHERE run_id = ANY($1) AND until > now()"
    return {run_id for (run_id,) in await connection.fetch(select, run_ids)}


async def add(connection: Connection, pieces: Sequence[Piece]) -> None:
    """Store pieces of live text. Safe to repeat. Those of a call that is over, or is being recorded, are dropped."""
    await connection.executemany(
        "INSERT INTO previews SELECT run_id, id, $3, $4, $5, $6, $7 FROM reservations WHERE run_id = $1 AND id = $2"
        " FOR KEY SHARE SKIP LOCKED ON CONFLICT DO NOTHING",
        pieces,
    )


async def read(connection: Connection, run_id: str, reservation: str, start: int) -> list[Piece]:
    """Read the pieces from `start` up to the first gap. A crash of Postgres leaves a gap, as it empties the table."""
    select = "SELECT * FROM previews WHERE run_id = $1 AND reservation = $2 AND seq >= $3 ORDER BY seq"
    pieces = [Piece(*record) for record in await connection.fetch(select, run_id, reservation, start)]
    return [piece for expected, piece in enumerate(pieces, start) if piece.seq == expected]
