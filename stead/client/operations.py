"""What the clients can do. Each function becomes a method of both."""

import base64
import math
import os
import time
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from stead.client import exchange
from stead.client.exchange import Exchange, Steps
from stead.client.reading import read
from stead.core.budget import Budget, Duration, to_seconds
from stead.core.chat import IssuedToken
from stead.core.errors import APIError, SteadError
from stead.core.records import Event, Reason, Review, ReviewKind, ReviewStatus, Run, RunFile, Status, Verdict
from stead.core.triggers import InboundDelivery, OnConflict
from stead.files.file import MAX_BYTES, File, as_attachment

View = Literal["trace", "messages", "conversation"]
Moment = datetime | str | None
"""A time with its zone, or its text in RFC 3339."""

_PAGE = 200
_PAST_EVERY_EVENT = 10**17
_PAUSE_WHILE_WAITING = 0.5


def submit(
    api: Exchange,
    agent: str,
    goal: str,
    *,
    input: Any = None,
    attachments: Sequence[os.PathLike[str] | File | Mapping[str, str]] = (),
    untrusted: bool = False,
    business_id: str | None = None,
    user: str | None = None,
    budget: Budget | Mapping[str, Any] | None = None,
    tools: Sequence[str] | None = None,
    concurrency_key: str | None = None,
    on_conflict: OnConflict | None = None,
    idempotency_key: str | None = None,
) -> Steps[Run]:
    """Start a run. `budget` and `tools` can only narrow the agent's.

    While a run with the same `concurrency_key` is live, this one queues, unless `on_conflict` says otherwise.
    """
    if isinstance(budget, Budget):
        budget = budget.model_dump(mode="json", exclude_unset=True)
    body = {
        "agent": agent,
        "goal": goal,
        "input": input,
        "attachments": [_attachment(each) for each in attachments],
        "untrusted": untrusted,
        "business_id": business_id,
        "user": user,
        "budget": budget,
        "tools": tools,
        "concurrency_key": concurrency_key,
        "on_conflict": on_conflict,
    }
    return read(Run, (yield from _post(api, ["runs"], body, idempotency_key)))


def get(api: Exchange, run: Run | str) -> Steps[Run]:
    """The run as it is now."""
    return read(Run, (yield from api.call("GET", ["runs", id_of(run)])))


def wait(api: Exchange, run: Run | str, *, timeout: Duration | None = None, for_review: bool = False) -> Steps[Run]:
    """The run once it has ended and any undo has finished or, with `for_review`, once it has an open review.

    Raises `TimeoutError` after `timeout`. The run goes on.
    """
    path = ["runs", id_of(run)]
    deadline = math.inf
    if timeout is not None:
        deadline = time.monotonic() + to_seconds(timeout)

    while True:
        current = read(Run, (yield from api.call("GET", path, poll_until=deadline)))
        undoing = current.undo is not None and current.undo.status == "running"
        if not undoing and (current.ended_at or (for_review and current.reviews)):
            return current
        if time.monotonic() >= deadline:
            state = "being undone" if undoing else current.status
            raise TimeoutError(f"The run {current.id} is still {state}.")
        if current.status != "running" and for_review and not undoing:
            # The poll above returns at once while the run sleeps or waits for a callback.
            yield min(_PAUSE_WHILE_WAITING, max(deadline - time.monotonic(), 0))
        elif current.status != "running" and not undoing:
            # The poll above returns at once while the run waits. This one returns when the run ends.
            yield from api.call("GET", [*path, "events"], query={"cursor": _PAST_EVERY_EVENT}, poll_until=deadline)
        yield 0.02  # A server that is shutting down answers every poll at once.


def runs(
    api: Exchange,
    *,
    agent: str | None = None,
    status: Status | str | None = None,
    reason: Reason | str | None = None,
    business_id: str | None = None,
    user: str | None = None,
    conversation_id: str | None = None,
    tenant: str | None = None,
    since: Moment = None,
    until: Moment = None,
    limit: int | None = 50,
) -> Steps[list[Run]]:
    """Runs, newest first. `limit=None` gives them all."""
    query = {
        "agent": agent,
        "status": status,
        "reason": reason,
        "business_id": business_id,
        "user": user,
        "conversation_id": conversation_id,
        "tenant": tenant,
        "since": since,
        "until": until,
    }
    found = yield from items(api, "runs", query=query, limit=limit)
    return [read(Run, each) for each in found]


def events(
    api: Exchange,
    run: Run | str,
    *,
    view: View = "trace",
    after: int = 0,
    tenant: str | None = None,
    since: Moment = None,
    until: Moment = None,
) -> Steps[list[Event]]:
    """The events stored so far whose `seq` is above `after`."""
    query = {"view": view, "cursor": after, "tenant": tenant, "since": since, "until": until}
    found = yield from items(api, "runs", id_of(run), "events", query=query)
    return [read(Event, each) for each in found]


def reviews(
    api: Exchange,
    run: Run | str | None = None,
    *,
    status: ReviewStatus | str | None = "open",
    kind: ReviewKind | str | None = None,
    mine: bool = False,
    tenant: str | None = None,
    since: Moment = None,
    until: Moment = None,
    limit: int | None = None,
) -> Steps[list[Review]]:
    """Reviews, oldest first. `status=None` includes the settled ones. `mine` keeps those that wait for you."""
    query = {"status": status, "kind": kind, "mine": mine or None, "tenant": tenant, "since": since, "until": until}
    if run is not None:
        query["run_id"] = id_of(run)
    return [read(Review, each) for each in (yield from items(api, "reviews", query=query, limit=limit))]


def review(api: Exchange, review: Review | str) -> Steps[Review]:
    """The review as it is now, with its decision if it has one."""
    return read(Review, (yield from api.call("GET", ["reviews", id_of(review)])))


def decide(
    api: Exchange,
    review: Review | str,
    verdict: Verdict,
    *,
    arguments: Mapping[str, Any] | None = None,
    text: str | None = None,
    stop: bool = False,
    by: str | None = None,
    untrusted: bool = False,
    revision: int | None = None,
    idempotency_key: str | None = None,
) -> Steps[Review]:
    """Decide a review. What it returns is still open if more must approve. Status 409 means that it came too late.

    `arguments` edits an approved call, and replaces all of its arguments. `untrusted` marks an outsider's answer.
    An approval is refused if the review was edited after `revision`, which is by default that of the `Review` given.
    """
    body: dict[str, Any] = {"verdict": verdict, "arguments": arguments, "text": text, "stop": stop, "by": by}
    if untrusted:  # Left out otherwise, since an older server refuses the field.
        body["untrusted"] = True
    if revision is None and isinstance(review, Review) and review.count > 1:
        revision = review.revision
    if revision is not None:
        body["revision"] = revision
    return read(Review, (yield from _post(api, ["reviews", id_of(review), "decision"], body, idempotency_key)))


def message(
    api: Exchange,
    run: Run | str,
    text: str,
    *,
    attachments: Sequence[os.PathLike[str] | File | Mapping[str, str]] = (),
    untrusted: bool = False,
    idempotency_key: str | None = None,
) -> Steps[Run]:
    """Answer an open question, steer a live run, or start the conversation's next. Returns the run that got it."""
    body: dict[str, Any] = {"text": text, "untrusted": untrusted}
    if attachments:  # Left out otherwise, since an older server refuses the field.
        body["attachments"] = [_attachment(each) for each in attachments]
    return read(Run, (yield from _post(api, ["runs", id_of(run), "messages"], body, idempotency_key)))


def token(api: Exchange, run: Run | str, *, seconds: int | None = None) -> Steps[IssuedToken]:
    """A token with which an end user's browser holds this run's conversation. By default it works for an hour."""
    path = ["runs", id_of(run), "tokens"]
    return read(IssuedToken, (yield from api.call("POST", path, body={"seconds": seconds}, repeatable=True)))


def callback(
    api: Exchange, key: str, *, result: Any = None, error: str | None = None, tenant: str | None = None
) -> Steps[None]:
    """Settle the pending call that has this key: as failed with `error`, or else as done with `result`.

    It may come early or twice. Status 409 means that the call was settled in another way.
    """
    if result is not None and error is not None:
        raise SteadError("A callback has a result or an error, and not both.")
    body: dict[str, Any] = {"error": error}
    if error is None:
        body = {"result": exchange.NULL if result is None else result}
    yield from api.call("POST", ["callbacks", key], query={"tenant": tenant}, body=body, repeatable=True)


def cancel(api: Exchange, run: Run | str) -> Steps[Run]:
    """Let nothing new start. A write in flight finishes first, so `wait` for the ending."""
    return read(Run, (yield from api.call("POST", ["runs", id_of(run), "cancel"], repeatable=True)))


def fork(
    api: Exchange, run: Run | str, step: int, *, text: str | None = None, idempotency_key: str | None = None
) -> Steps[Run]:
    """Start a new run from after `step` of this one."""
    body = {"step": step, "text": text}
    return read(Run, (yield from _post(api, ["runs", id_of(run), "fork"], body, idempotency_key)))


def undo(api: Exchange, run: Run | str, *, idempotency_key: str | None = None) -> Steps[Run]:
    """Start undoing an ended run's effects. After `wait`, the run's `undo` says how that went."""
    return read(Run, (yield from _post(api, ["runs", id_of(run), "undo"], None, idempotency_key)))


def request(
    api: Exchange,
    method: Literal["GET", "POST", "PUT", "DELETE"],
    *path: str,
    query: Mapping[str, Any] | None = None,
    body: Mapping[str, Any] | None = None,
) -> Steps[Any]:
    """The JSON of any route under /v1. Each part of `path` is quoted, and values of None are left out."""
    return (yield from api.call(method, path, query=query, body=body))


def items(
    api: Exchange, *path: str, query: Mapping[str, Any] | None = None, limit: int | None = None
) -> Steps[list[Any]]:
    """The JSON items of any list under /v1, across its pages."""
    found: list[Any] = []
    page_query = dict(query or {})
    while limit is None or len(found) < limit:
        page_query["limit"] = _PAGE if limit is None else min(_PAGE, limit - len(found))
        page = yield from api.call("GET", path, query=page_query)
        if not (isinstance(page, dict) and isinstance(page.get("items"), list)):
            raise SteadError(f"The answer to /v1/{'/'.join(path)} is not a list. Check STEAD_URL.")
        found += page["items"]
        if not page.get("next"):
            break
        page_query["cursor"] = page["next"]
    return found[:limit]


def id_of(record: Run | RunFile | Review | InboundDelivery | str) -> str:
    name = record if isinstance(record, str) else record.id
    if "/" in name:  # The server would take it for another route, even when it is quoted.
        raise APIError(f"There is nothing with the id {name!r}.", 404)
    return name


def _post(api: Exchange, path: list[str], body: dict[str, Any] | None, key: str | None) -> Steps[Any]:
    return api.call("POST", path, body=body, key=exchange.idempotency_key(key))


def _attachment(given: os.PathLike[str] | File | Mapping[str, str]) -> Mapping[str, str]:
    if isinstance(given, Mapping):
        return given
    if isinstance(given, File):
        return as_attachment(given)
    # A bare string may be an outsider's text, which must not name a file of this machine.
    if not isinstance(given, os.PathLike):
        raise SteadError('An attachment is a Path, a File, or a mapping such as {"name": "note.txt", "text": "..."}.')
    path = Path(given)
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise SteadError(f"Cannot read {path}: {error.strerror}.") from error
    if len(data) > MAX_BYTES:
        raise SteadError(f"{path} is too large to attach. The limit is {MAX_BYTES:,} bytes.")
    return {"name": path.name[-200:], "data": base64.b64encode(data).decode()}
