"""Reads a conversation as its own user sees it: what was said, and what they are asked to confirm."""

from collections.abc import Sequence
from typing import Any

from stead.core.chat import SEQS_PER_RUN, ConfirmationEvent, TurnEndedEvent, UserReview
from stead.core.policy import is_for_the_user
from stead.core.records import Event
from stead.store import reviews
from stead.store.database import Connection
from stead.store.time_range import ALL_TIME, TimeRange

_OF_A_TURN = ("message", "review_opened", "review_decided", "review_expired", "review_withdrawn")


async def run_ids(connection: Connection, conversation_id: str) -> list[str]:
    """The conversation's runs, oldest first. One that may yet be taken back is left out, so each keeps its place."""
    select = "SELECT id FROM runs WHERE conversation_id = $1 AND dispatched ORDER BY seq"
    return [run_id for (run_id,) in await connection.fetch(select, conversation_id)]


async def events_of_conversation(
    connection: Connection, conversation_id: str, after: int, limit: int, during: TimeRange = ALL_TIME
) -> list[Event]:
    """The events of all its runs, with the end of each, numbered as one sequence."""
    first, seq = divmod(after, SEQS_PER_RUN)
    found: list[Event] = []
    for number, run_id in enumerate((await run_ids(connection, conversation_id))[first:], start=first):
        for event in await events_of_run(connection, run_id, seq, limit - len(found), during, ending=True):
            event.seq += number * SEQS_PER_RUN
            found.append(event)
        if len(found) == limit:
            break
        seq = 0
    return found


async def events_of_run(
    connection: Connection, run_id: str, after: int, limit: int, during: TimeRange = ALL_TIME, *, ending: bool = False
) -> list[Event]:
    """A run's messages and confirmations and, with `ending`, its end. Fewer than `limit` means that none follow."""
    types: Sequence[str] = (*_OF_A_TURN, "run_ended") if ending else _OF_A_TURN
    found: list[Event] = []
    while len(found) < limit:  # Whose a review is, is encrypted, so SQL cannot leave out those for staff.
        condition = "run_id = $1 AND seq > $2::bigint AND type = ANY($4)"
        condition, values = during.narrow("at", condition, [run_id, after, limit, types])
        records = await connection.fetch(f"SELECT * FROM events WHERE {condition} ORDER BY seq LIMIT $3", *values)
        for record in records:
            if event := await _shown(connection, record):
                found.append(event)
        if len(records) < limit:
            break
        after = records[-1]["seq"]
    return found[:limit]


async def _shown(connection: Connection, record: Any) -> Event | None:
    """What the user is shown of a stored event, if anything."""
    data = record["data"]
    place = {"seq": record["seq"], "at": record["at"]}
    if record["type"] == "message":
        said = {name: data[name] for name in ("role", "review_id") if name in data}
        return Event(**place, type="message", **said, text=record["exact"])
    if record["type"] == "run_ended":
        return Event(**TurnEndedEvent(**place, status=data["status"]).model_dump())
    review = (await reviews.get(connection, data["review_id"])).review
    if review.kind == "question" or not is_for_the_user(review):  # A question is a message already.
        return None
    return Event(**ConfirmationEvent(**place, review=UserReview.of(review)).model_dump(mode="json"))
