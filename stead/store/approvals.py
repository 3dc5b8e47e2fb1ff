"""Who has approved which review. It is written under the run's lock."""

from collections import defaultdict
from collections.abc import Sequence

from stead.core.records import Approval
from stead.core.text import digest
from stead.store import tokens
from stead.store.database import Connection


async def add(connection: Connection, review_id: str, approval: Approval) -> None:
    await connection.execute(
        "INSERT INTO approvals (review_id, revision, key_id, at, name, name_digest, text, arguments)"
        " VALUES ($1, $2, $3, $4, $5, $6, $7, $8)",
        *(review_id, approval.revision, approval.key_id or "", approval.at),
        *(approval.by, digest(approval.by), approval.text, approval.arguments),
    )


async def of_reviews(connection: Connection, review_ids: Sequence[str]) -> dict[str, list[Approval]]:
    """Each review's approvals, oldest first, with those that an edit has outdated."""
    found = defaultdict(list)
    select = (
        "SELECT review_id, revision, nullif(key_id, '') AS key_id, at, name AS by, text, arguments"
        " FROM approvals WHERE review_id = ANY($1) ORDER BY seq"
    )
    for record in await connection.fetch(select, review_ids):
        found[record["review_id"]].append(Approval.model_validate(dict(record)))
    return found


async def erase(connection: Connection, run_ids: Sequence[str]) -> None:
    """Blank what approvers wrote, and keep who they were, unless that is the run's own user."""
    await connection.execute(
        "UPDATE approvals SET text = NULL, arguments = NULL, name = CASE WHEN NOT starts_with(key_id, $2) THEN name END"
        " FROM reviews WHERE id = review_id AND run_id = ANY($1)",
        *(run_ids, tokens.ID_PREFIX),
    )
