"""Holds a key that has `agents` to those agents. A route is closed to such a key until this module opens it."""

from collections.abc import Mapping

from stead.core.errors import Forbidden, NotFound
from stead.core.policy import Caller
from stead.core.text import clip, visible
from stead.store import family, inbound_deliveries, reviews
from stead.store.database import Connection
from stead.store.runs import NoSuchRun

_NARROW_THEMSELVES = {
    "add_memory",
    "confirm_consent",
    "confirm_memory",
    "create_key",
    "create_sign_in_link",
    "delete_memory",
    "get_agent",
    "get_memory",
    "get_stats",
    "list_agents",
    "list_effects",
    "list_inbound_deliveries",
    "list_keys",
    "list_memories",
    "list_pauses",
    "list_reviews",
    "list_runs",
    "list_schedules",
    "pause_agent",
    "revoke_key",
    "send_callback",
    "submit_run",
    "trigger_schedule",
    "unpause_agent",
}
"""The routes that read `Caller.agents`."""


async def check(connection: Connection, caller: Caller, route: str, path: Mapping[str, str]) -> None:
    """Refuse a request about another agent's run, review or delivery as if there were none, or about a whole tenant."""
    if run_id := path.get("run_id"):
        if not caller.may_use(await family.root_agent(connection, run_id)):
            raise NoSuchRun(run_id)
    elif review_id := path.get("review_id"):
        review = (await reviews.get(connection, review_id, caller.scope)).review
        if not caller.may_use(await family.root_agent(connection, review.run_id)):
            raise NotFound(f"There is no review {clip(visible(review_id), 80)}.")
    elif delivery_id := path.get("delivery_id"):
        if not caller.may_use((await inbound_deliveries.get(connection, delivery_id, caller.scope)).agent):
            raise NotFound("There is no such delivery.")
    elif route not in _NARROW_THEMSELVES:
        raise Forbidden("This is about the whole tenant, so it needs a key that is not limited to some `agents`.")
