"""Runs."""

import contextlib
from typing import Annotated

from fastapi import APIRouter, Header, Query, Response

from stead.api import forking, submitting
from stead.api.backend import Back, Cursor, IdempotencyKey, Limit, Page, Who, position
from stead.api.bodies import Exact, Fork, Message, Submission
from stead.api.listing import NEWEST, During, Numbered, TenantFilter, read_page
from stead.api.routing import Route
from stead.core.errors import Refused
from stead.core.records import Ending, Reason, Run, Status, Undo
from stead.core.text import digest
from stead.store import family, reviews, runs, views
from stead.temporal import TemporalAway

router = APIRouter(prefix="/v1/runs", tags=["runs"], route_class=Route)

Traceparent = Annotated[str | None, Header()]
Seconds = Annotated[float, Query(ge=0, le=3600)]

_LOCATION = {"description": "The path of the run.", "required": True, "schema": {"type": "string"}}


@router.post("", status_code=202, responses={202: {"headers": {"Location": _LOCATION}}})
async def submit_run(
    body: Exact[Submission],
    back: Back,
    who: Who,
    response: Response,
    idempotency_key: IdempotencyKey = None,
    traceparent: Traceparent = None,
) -> Run:
    """Start a run. The same `Idempotency-Key` with the same body returns the same run."""
    who.require("submit")
    run_id = await submitting.submit(back, who, body, idempotency_key, traceparent)
    response.headers["Location"] = f"/v1/runs/{run_id}"
    return await back.run(run_id)


@router.get("", response_model=Page[Run])
async def list_runs(
    back: Back,
    who: Who,
    tenant: TenantFilter,
    during: During,
    agent: str | None = None,
    status: Status | None = None,
    reason: Reason | None = None,
    business_id: str | None = None,
    user: str | None = None,
    conversation_id: str | None = None,
    cursor: Cursor = None,
    limit: Limit = 50,
) -> Response:
    """Newest first."""
    who.require("submit", "review")

    async def fetch(before: int, count: int) -> Numbered:
        found = await views.search(
            back.db,
            before,
            count,
            during,
            tenant=tenant,
            agent=agent,
            status=status,
            reason=reason,
            business_id=business_id,
            user=user,
            conversation_id=conversation_id,
        )
        return [(seq, back.linked(run)) for seq, run in found]

    return await read_page(fetch, position(cursor, NEWEST), limit)


@router.get("/{run_id}")
async def get_run(run_id: str, back: Back, who: Who, wait: Seconds = 0) -> Run:
    """With `wait`, answer as soon as the run is not `running` and not being undone, or after that many seconds."""
    who.require("submit", "review")
    run = await back.run(run_id, who.scope)
    if wait and (run.status == "running" or (run.undo and run.undo.status == "running")):
        await back.watch.until(run_id, lambda pulse: not pulse.working, wait)
        run = await back.run(run_id, who.scope)
    return run


@router.post("/{run_id}/messages", status_code=202)
async def send_message(
    run_id: str,
    body: Exact[Message],
    back: Back,
    who: Who,
    idempotency_key: IdempotencyKey = None,
    traceparent: Traceparent = None,
) -> Run:
    """Answer an open question, steer a live run, or start the conversation's next run. Returns the run that got it."""
    who.require("submit")
    receiver = await back.run(await submitting.send(back, who, run_id, body, idempotency_key, traceparent))
    while receiver.parent_id and receiver.id != run_id:  # A chat app knows only its own conversation.
        receiver = await back.run(receiver.parent_id)
    return receiver


@router.post("/{run_id}/cancel", status_code=202)
async def cancel_run(run_id: str, back: Back, who: Who) -> Run:
    """Nothing new starts once this has answered. A write in flight finishes, and is listed in the ending."""
    who.require("submit")
    async with runs.locked(back.db, run_id, who.scope) as tx:
        if tx.run.ended_at and tx.run.reason != "cancelled":
            raise Refused(409, f"The run has already ended, as {tx.run.status}.")
        await reviews.stop_run(tx, Ending(reason="cancelled", detail=f"Cancelled by {who.name}."))
    if not tx.run.ended_at:
        async with back.db.connection() as connection:
            below = await family.descendants(connection, [run_id])
        for child_id in below:
            async with runs.locked(back.db, child_id) as child:
                await reviews.stop_run(child, Ending(reason="cancelled", detail="Its parent was cancelled."))
        await back.temporal.cancel(run_id)
    return await back.run(run_id)


@router.post("/{run_id}/undo", status_code=202)
async def undo_run(run_id: str, back: Back, who: Who, idempotency_key: IdempotencyKey = None) -> Run:
    """Run the `undo` hooks of an ended run's effects, newest first. The run's `undo` reports how that went."""
    who.require("review")
    async with runs.locked(back.db, run_id, who.scope) as tx:
        tx.run.require_content()
        if tx.run.ancestors:
            raise Refused(409, f"A sub-agent's effects are undone with its parent's: undo {tx.run.root_id}.")
        if not tx.run.ended_at:
            raise Refused(409, "The run has not ended. Cancel it first.")
        for review in await reviews.decided(tx.connection, run_id):
            if review.reviewers and review.reviewers not in who.groups:
                raise Refused(403, f"Only a key in the group {review.reviewers!r} may undo what that group decided.")
        earlier = tx.run.undo
        repeat = await runs.is_repeat(tx, idempotency_key, digest("undo", run_id))
        if not (repeat or tx.run.undoing):
            tx.run.undo = Undo(round=earlier.round + 1, undone=earlier.undone) if earlier else Undo()
            tx.emit("undo_requested", by=who.name, key_id=who.key_id)
    if tx.run.undoing:
        with contextlib.suppress(TemporalAway):  # It is on record, so the janitor will start it.
            await back.temporal.start_undo(tx.run)
    return await back.run(run_id)


@router.post("/{run_id}/fork", status_code=202)
async def fork_run(
    run_id: str,
    body: Exact[Fork],
    back: Back,
    who: Who,
    idempotency_key: IdempotencyKey = None,
    traceparent: Traceparent = None,
) -> Run:
    """Start a live run from a step of this one, on the current agent. Every write in it asks."""
    who.require("review")
    return await back.run(await forking.fork(back, who, run_id, body, idempotency_key, traceparent))
