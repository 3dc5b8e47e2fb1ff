"""All that a token reaches. The paths are those that keys use, with narrower requests and answers."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response

from stead.api.backend import Back, Backend, Cursor, IdempotencyKey, Limit, Page, Who, position
from stead.api.bodies import Exact
from stead.api.listing import During, page_of_list
from stead.api.routes.events import EventView, LastEventId, Wait, serve_events
from stead.api.routing import Route
from stead.api.streams import View
from stead.core.chat import UserReview, UserRun
from stead.core.errors import Conflict, Forbidden, Invalid, LimitReached, NotFound, Refused
from stead.core.policy import is_for_the_user
from stead.core.records import Review, ReviewKind, ReviewStatus, Ruling
from stead.runs import deciding, messaging
from stead.runs.idempotency import internal_key
from stead.runs.requests import Message, TextMessage
from stead.store import chats, reviews, runs, tokens
from stead.store.runs import NoSuchRun, RunRow
from stead.store.tokens import Token

log = logging.getLogger(__name__)

router = APIRouter(prefix="/v1", route_class=Route)


async def _token(request: Request) -> Token:
    token: Token = request.state.token
    return token


Held = Annotated[Token, Depends(_token)]


@router.get("/runs/{run_id}/events")
async def list_events(
    run_id: str,
    back: Back,
    token: Held,
    request: Request,
    during: During,
    view: EventView = "trace",
    cursor: Cursor = None,
    last_event_id: LastEventId = "",
    limit: Limit = 1000,
    wait: Wait = 0,
) -> Response:
    run = await _own_run(back, token, run_id)
    if view == "trace":
        raise Forbidden("A token reads only `view=messages` and `view=conversation`.")
    shown: View = "turn" if view == "messages" else view
    wait = min(wait, token.seconds_left)
    return await serve_events(back, request, run, shown, position(last_event_id or cursor, 0), limit, wait, during)


@router.post("/runs/{run_id}/messages", status_code=202)
async def send_message(
    run_id: str, body: Exact[TextMessage], back: Back, who: Who, token: Held, idempotency_key: IdempotencyKey = None
) -> UserRun:
    await _own_run(back, token, run_id)
    async with back.db.connection() as connection:
        await tokens.count_message(connection, token)
    message = Message(text=body.text, untrusted=True)
    key = _own_key(token, idempotency_key)
    with _in_plain_words(token, "The conversation cannot take this message now."):
        receiver_id = await messaging.send(back.db, back.temporal, who, run_id, message, key, traceparent=None)
    async with back.db.connection() as connection:
        receiver = await runs.get_root(connection, receiver_id)
    return UserRun(id=receiver.id, conversation_id=receiver.conversation_id, status=receiver.status)


@router.get("/reviews")
async def list_reviews(
    back: Back,
    token: Held,
    status: ReviewStatus | None = None,
    kind: ReviewKind | None = None,
    run_id: str | None = None,
    cursor: Cursor = None,
    limit: Limit = 100,
) -> Page[UserReview]:
    async with back.db.connection() as connection:
        run_ids = await chats.run_ids(connection, token.conversation_id)
        found = await reviews.of_runs(connection, [each for each in run_ids if run_id in (None, each)])
    shown = [
        UserReview.of(review)
        for review in found
        if is_for_the_user(review) and status in (None, review.status) and kind in (None, review.kind)
    ]
    return page_of_list(shown, cursor, limit)


@router.get("/reviews/{review_id}")
async def get_review(review_id: str, back: Back, token: Held) -> UserReview:
    return UserReview.of(await _own_review(back, token, review_id))


@router.post("/reviews/{review_id}/decision")
async def decide_review(
    review_id: str, body: Exact[Ruling], back: Back, who: Who, token: Held, idempotency_key: IdempotencyKey = None
) -> UserReview:
    review = await _own_review(back, token, review_id)
    if body.arguments is not None or body.stop or body.by is not None:
        raise Forbidden("With a token, a decision has only `verdict` and `text`.")
    ruling = Ruling(verdict=body.verdict, text=body.text, untrusted=body.verdict == "answer")
    key = _own_key(token, idempotency_key)
    try:
        return UserReview.of(await deciding.decide_through_api(back.db, back.temporal, who, review, ruling, key))
    except Conflict as error:  # Its own words name whoever decided.
        status = (await _own_review(back, token, review_id)).status
        if status == "open":
            raise
        raise Conflict(f"This is no longer open. Its status is {status}.") from error


async def _own_run(back: Backend, token: Token, run_id: str) -> RunRow:
    """A run of the token's conversation. Sub-agents' runs and forks are conversations of their own."""
    async with back.db.connection() as connection:
        run = await runs.get(connection, run_id)
    if run.conversation_id != token.conversation_id:
        raise NoSuchRun(run_id)
    return run


async def _own_review(back: Backend, token: Token, review_id: str) -> Review:
    """A review for the user, of the token's conversation or of one of its sub-agents."""
    async with back.db.connection() as connection:
        review = (await reviews.get(connection, review_id)).review
        root = await runs.get_root(connection, review.run_id)
    if root.conversation_id != token.conversation_id or not is_for_the_user(review):
        raise NotFound(f"There is no review {review_id}.")
    return review


def _own_key(token: Token, key: str | None) -> str | None:
    """Keep a page's idempotency keys apart from the app's and from other conversations'."""
    return key and internal_key("token", token.conversation_id, key)


@contextmanager
def _in_plain_words(token: Token, message: str) -> Iterator[None]:
    """Reword refusals that would name the tenant's limits or its agents. The cause goes to the log."""
    try:
        yield
    except (Conflict, Invalid, LimitReached) as error:
        log.info("A message to %s was refused: %s", token.conversation_id, error)
        reworded: Refused = type(error)(message, retry_after=error.retry_after)
        raise reworded from error
