"""Makes a call's entry in the ledger, and finds the code that carries it out."""

import dataclasses
import uuid
from collections.abc import Awaitable
from typing import Any

from stead.core.calls import Call
from stead.core.errors import RecordBehind, ToolError
from stead.core.ledger import Entry, lends_key
from stead.core.text import digest
from stead.engine import personal_tools, tool_context, user_code
from stead.engine.call_reviews import arguments_to_run, review_of
from stead.engine.ledger.write import Write
from stead.engine.services import Services
from stead.store import calls, effects, gateway_calls
from stead.store.calls import CALLS
from stead.store.database import Connection
from stead.store.effects import ENTRIES
from stead.store.runs import RunRow, RunTx
from stead.tools.bound_tool import BoundTool, Parsed
from stead.tools.context import Context
from stead.tools.runner import Attempt, Job


def new(tx: RunTx, position: object, step: int, tool: str, version: str, arguments: dict[str, Any]) -> Entry:
    """Make an entry. Its id and key come from its place in the record, so a reset or a retry gets the same ones."""
    name = digest(tx.run.id, position)
    key = str(uuid.uuid5(uuid.NAMESPACE_OID, name))
    return Entry(f"eff_{name}", tx.run.id, step, tool, version, arguments, digest(tool, arguments), key, tx.now)


async def get(connection: Connection, effect_id: str) -> Entry:
    """Read an entry that is known to have been committed."""
    entry = await effects.get(connection, effect_id)
    if entry is None:
        raise RecordBehind(f"it lacks the write {effect_id}")
    return entry


async def intend(services: Services, tx: RunTx, call: Call, bound: BoundTool, parsed: Parsed) -> Entry:
    """Record the intent to make a write, with the arguments that were approved if it has a review."""
    arguments = arguments_to_run(await review_of(services, tx.connection, call), call)
    assert parsed.arguments == arguments
    entry = new(tx, (call.step, call.index), call.step, call.tool, call.version, arguments)
    entry.review_id = call.review_id
    entry.fingerprint = parsed.fingerprint
    if bound.tool.idempotent:
        for earlier in (await effects.of_conversation(tx.connection, tx.run, entry.fingerprint))[-1:]:
            if lends_key(earlier, tx.now):
                entry.idempotency_key = earlier.idempotency_key
                entry.key_created_at = earlier.key_created_at
                entry.inherited_doubt = True
    await ENTRIES.insert(tx.connection, [entry])
    if tx.run.gateway_caller:
        await gateway_calls.add_write(tx, entry)
    call.effect_id = entry.id
    call.began_at = tx.now
    await CALLS.update(tx.connection, call)
    return entry


async def prepare(services: Services, run: RunRow, entry: Entry, *, may_attempt: bool = True) -> Write:
    """Bind an entry to its tool. Where the tool is gone, the entry can only be settled."""
    await personal_tools.load(services, run)
    deployed = services.as_known(run)
    if deployed is None:
        return Write()
    bound = deployed.find(entry.tool, entry.version)
    if bound is None:
        return Write(review_seconds=deployed.review_seconds)
    tool = bound.tool
    try:
        parsed = await user_code.parse(services, run, bound, entry.arguments)
    except ToolError:  # A deploy changed the schema and kept the version.
        return Write(reviewers=tool.reviewers, review_seconds=deployed.review_seconds)
    async with services.db.connection() as connection:
        call = await calls.of_effect(connection, entry)
        review = call and await review_of(services, connection, call)
    approval = review.decision if review else None
    ctx = await tool_context.context(services, run, bound, approval, entry.idempotency_key)
    ctx = dataclasses.replace(ctx, effects=tuple(effect for effect in ctx.effects if effect.id != entry.id))

    def start() -> Job:
        name = f"the tool {tool.name}"
        return services.runner.start(bound.call, ctx, parsed.values, is_async=bound.is_async, name=name)

    def reconcile() -> Awaitable[Attempt]:
        return run_reconcile_hook(services, run, bound, ctx, parsed.values)

    return Write(
        start=start if may_attempt else None,
        admit=lambda connection: tool_context.take_turn(services, connection, bound),
        timeout=tool.timeout,
        idempotent=tool.idempotent,
        reconcile=reconcile if "reconcile" in bound.hooks else None,
        reviewers=tool.reviewers,
        review_seconds=deployed.review_seconds,
    )


async def run_reconcile_hook(
    services: Services, run: RunRow, bound: BoundTool, ctx: Context, values: dict[str, Any]
) -> Attempt:
    name = f"the reconcile hook of {bound.tool.name}"
    hook = bound.hooks["reconcile"]
    return await user_code.run(services, run.root_id, name, hook, ctx, values, timeout=max(bound.tool.timeout, 10))
