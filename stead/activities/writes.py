"""Turns a call into a ledger entry, and an entry into something that can be carried out."""

import dataclasses
from collections.abc import Awaitable
from typing import Any

from stead.activities import grants, user_code
from stead.activities.ledger import Write, new_entry
from stead.activities.services import Services
from stead.core.errors import ToolError
from stead.core.ledger import Entry, lends_key
from stead.core.records import Review
from stead.store import calls, effects, reviews
from stead.store.calls import CALLS, Call
from stead.store.effects import ENTRIES
from stead.store.runs import RunRow, RunTx
from stead.tools.callee import Callee, Parsed
from stead.tools.runner import Attempt, Job


def approved_arguments(review: Review, call: Call) -> dict[str, Any]:
    """What a person approved for this call. Raises unless the stored review is an approval of exactly this call."""
    decision = review.decision
    same_call = (review.run_id, review.tool, review.arguments) == (call.run_id, call.tool, call.arguments)
    if not (same_call and review.kind == "call" and decision and decision.verdict == "approve"):
        raise AssertionError(f"Review {review.id} does not approve this call.")
    return call.arguments if decision.arguments is None else decision.arguments


async def intend(tx: RunTx, call: Call, callee: Callee, parsed: Parsed) -> Entry:
    arguments = call.arguments
    if review := await reviews.of_call(tx.connection, call):
        arguments = approved_arguments(review, call)
    assert parsed.arguments == arguments
    entry = new_entry(tx, (call.step, call.index), call.step, call.tool, call.version, arguments)
    entry.review_id, entry.fingerprint = call.review_id, parsed.fingerprint
    if callee.tool.idempotent:
        for earlier in (await effects.of_conversation(tx.connection, tx.run, entry.fingerprint))[-1:]:
            if lends_key(earlier, tx.now):
                entry.idempotency_key, entry.key_created_at = earlier.idempotency_key, earlier.key_created_at
                entry.inherited_doubt = True
    await ENTRIES.insert(tx.connection, [entry])
    call.effect_id, call.began_at = entry.id, tx.now
    await CALLS.update(tx.connection, call)
    return entry


async def prepare(services: Services, run: RunRow, entry: Entry, *, may_attempt: bool = True) -> Write:
    served = services.agents.get(run.agent)
    callee = served.find(entry.tool, entry.version) if served else None
    if served is None or callee is None:
        return Write(review_seconds=served.review_seconds) if served else Write()
    tool = callee.tool
    try:
        parsed = await user_code.parse(services, run, callee, entry.arguments)
    except ToolError:  # A deploy changed the schema and kept the version.
        return Write(reviewers=tool.reviewers, review_seconds=served.review_seconds)
    async with services.db.connection() as connection:
        call = await calls.of_effect(connection, entry)
        review = await reviews.of_call(connection, call) if call else None
        approval = review.decision if review else None
    ctx = await grants.context(services, run, callee, approval, entry.idempotency_key)
    ctx = dataclasses.replace(ctx, effects=tuple(effect for effect in ctx.effects if effect.id != entry.id))

    def start() -> Job:
        name = f"the tool {tool.name}"
        return services.runner.start(callee.call, ctx, parsed.values, is_async=callee.is_async, name=name)

    def reconcile() -> Awaitable[Attempt]:
        name = f"the reconcile hook of {tool.name}"
        hook = callee.hooks["reconcile"]
        return user_code.run(services, run.root_id, name, hook, ctx, parsed.values, timeout=max(tool.timeout, 10))

    return Write(
        start=start if may_attempt else None,
        admit=lambda connection: grants.take_turn(services, connection, callee),
        timeout=tool.timeout,
        idempotent=tool.idempotent,
        reconcile=reconcile if "reconcile" in callee.hooks else None,
        reviewers=tool.reviewers,
        review_seconds=served.review_seconds,
    )
