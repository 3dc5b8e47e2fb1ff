"""Runs."""

from typing import Annotated

from fastapi import APIRouter, Header, Query, Request, Response

from stead.api import identity
from stead.api.backend import Back, Cursor, IdempotencyKey, Limit, Page, Who, position
from stead.api.bodies import Exact
from stead.api.listing import NEWEST, During, Numbered, TenantFilter, read_page
from stead.api.routing import Route
from stead.core.records import Reason, Run, Status
from stead.runs import forking, messaging, resuming, stopping, submitting, undoing
from stead.runs.requests import Fork, Message, Resume, Submission
from stead.store import views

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
    run_id = await submitting.submit(back.db, back.temporal, who, body, idempotency_key, traceparent)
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
            agents=who.agents,
            calls_of=who.only_calls_of,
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
async def get_run(run_id: str, back: Back, who: Who, request: Request, wait: Seconds = 0) -> Run:
    """With `wait`, answer as soon as the run is not `running` and not being undone, or after that many seconds."""
    who.require("submit", "review")
    run = await back.run(run_id, who.scope)
    if wait and (run.status == "running" or (run.undo and run.undo.status == "running")):
        await back.watch.until(run_id, lambda snapshot: not snapshot.working, wait)
        await identity.require_still_valid(back, request)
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
    receiver_id = await messaging.send(back.db, back.temporal, who, run_id, body, idempotency_key, traceparent)
    receiver = await back.run(receiver_id)
    while receiver.parent_id and receiver.id != run_id:  # A chat app knows only its own conversation.
        receiver = await back.run(receiver.parent_id)
    return receiver


@router.post("/{run_id}/cancel", status_code=202)
async def cancel_run(run_id: str, back: Back, who: Who) -> Run:
    """Nothing new starts once this has answered. A write in flight finishes, and is listed in the ending."""
    who.require("submit")
    await stopping.cancel(back.db, back.temporal, who, run_id)
    return await back.run(run_id)


@router.post("/{run_id}/resume", status_code=202)
async def resume_run(
    run_id: str, back: Back, who: Who, body: Exact[Resume] | None = None, traceparent: Traceparent = None
) -> Run:
    """Go on with a run that ended unresolved, as its conversation's next run. Asked again, it returns the same run."""
    who.require("submit")
    renewed = body.budget if body else None
    return await back.run(await resuming.resume(back.db, back.temporal, who, run_id, renewed, traceparent))


@router.post("/{run_id}/undo", status_code=202)
async def undo_run(run_id: str, back: Back, who: Who, idempotency_key: IdempotencyKey = None) -> Run:
    """Run the `undo` hooks of an ended run's effects, newest first. The run's `undo` reports how that went."""
    who.require("review")
    await undoing.request(back.db, back.temporal, who, run_id, idempotency_key)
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
    fork_id = await forking.fork(back.db, back.temporal, who, run_id, body, idempotency_key, traceparent)
    return await back.run(fork_id)
