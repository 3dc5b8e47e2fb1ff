"""Gets a planned request its key and its turn at the endpoint, and tells the endpoint's throttle how it went."""

import dataclasses
import os
import time
from functools import partial

from stead.core.errors import RetryLater
from stead.engine.services import Services
from stead.engine.step import fallback
from stead.engine.step.request_planning import Plan, PlannedRequest
from stead.model.prompt import Prompt
from stead.model.protocol import DeltaKind, ModelFailure, ModelRequest, Reply
from stead.store import secrets
from stead.store.runs import RunTx

_SECONDS_IN_LINE = 10.0
"""A longer wait would hold up a worker's drain."""


async def take_turn(services: Services, tx: RunTx, planned: PlannedRequest) -> Plan:
    """The request with its key, or the wait for its turn. None when the run has moved to another model instead."""
    state = tx.run.progress.fallback
    api_key = await _api_key(services, tx, planned.prompt)
    throttle = services.throttles.of(planned.prompt, api_key)
    if planned.purpose == "closing" or throttle.admit(tx.run.id):  # A closing account gets one try, and no wait.
        state.held_since = None
        return dataclasses.replace(planned, request=dataclasses.replace(planned.request, api_key=api_key))

    why = f"The provider of {planned.prompt.model} is failing, or limits the rate of requests."
    seconds = _SECONDS_IN_LINE
    if other := await fallback.next_model(services, tx, planned):
        state.held_since = state.held_since or tx.now
        waited = (tx.now - state.held_since).total_seconds()
        is_overdue = waited + throttle.seconds_to_next() >= fallback.PATIENCE_SECONDS
        other_throttle = services.throttles.of(other.prompt, await _api_key(services, tx, other.prompt))
        if is_overdue and not other_throttle.seconds_to_next():
            fallback.move(tx, planned, other, why)
            return None
        seconds = fallback.PATIENCE_SECONDS
    return RetryLater(why, throttle.seconds_away(), "model", turn=partial(throttle.wait, tx.run.id, seconds))


async def call(services: Services, request: ModelRequest) -> Reply:
    pace = services.throttles.of(request.prompt, request.api_key).pace
    sent_at = time.monotonic()
    is_answering = False

    def note_answer() -> None:
        """A reply may take minutes. Its first words show that the endpoint works."""
        nonlocal is_answering
        if not is_answering:
            is_answering = True
            pace.succeeded(time.monotonic())

    def on_delta(kind: DeltaKind, words: str) -> None:
        note_answer()
        if request.on_delta:
            request.on_delta(kind, words)

    try:
        reply = await services.model.call(dataclasses.replace(request, on_delta=on_delta))
    except ModelFailure as failure:
        if failure.kind == "transient":
            pace.failed(
                request.run_id or "",
                sent_at,
                time.monotonic(),
                rate_limited=failure.rate_limited,
                retry_after=failure.retry_after,
            )
        raise
    note_answer()
    return reply


async def _api_key(services: Services, tx: RunTx, prompt: Prompt) -> str | None:
    name = prompt.endpoint.secret
    if name is None:
        return None
    stored = await secrets.values(tx.connection, services.db.cipher, tx.run.tenant, tx.run.user, [name])
    return stored.get(name, os.environ.get(name))
