"""Keeps one caller of a gateway from reading another's calls through the REST API."""

from collections.abc import Mapping

from stead.core.errors import NotFound
from stead.core.policy import Caller
from stead.core.text import clip, visible
from stead.store import gateway_calls, reviews
from stead.store.database import Connection
from stead.store.runs import NoSuchRun


async def check(connection: Connection, caller: Caller, path: Mapping[str, str]) -> None:
    """Refuse a request about another principal's call, or about its review, as if there were none."""
    if run_id := path.get("run_id"):
        if await gateway_calls.is_anothers(connection, run_id, caller.key_id):
            raise NoSuchRun(run_id)
    elif review_id := path.get("review_id"):
        review = (await reviews.get(connection, review_id, caller.scope)).review
        if await gateway_calls.is_anothers(connection, review.run_id, caller.key_id):
            raise NotFound(f"There is no review {clip(visible(review_id), 80)}.")
