"""What the clients can do in an incident: pause, resume and read the ledger. Each function becomes a method of both."""

from collections.abc import Mapping
from typing import Any

import httpx2

from stead.client.exchange import Exchange, Steps
from stead.client.operations import Moment, id_of, items
from stead.client.reading import read
from stead.core.budget import Budget
from stead.core.errors import SteadError
from stead.core.incidents import LedgerEffect, Pause, PauseKind
from stead.core.records import Outcome, Run


def pause(
    api: Exchange, kind: PauseKind, name: str, *, reason: str | None = None, tenant: str | None = None
) -> Steps[Pause]:
    """Let nothing new of an agent or a tool start. The operator pauses for every tenant, unless it names one."""
    answer = yield from api.call("PUT", _path(kind, name), query={"tenant": tenant}, body={"reason": reason})
    return read(Pause, answer)


def unpause(api: Exchange, kind: PauseKind, name: str, *, tenant: str | None = None) -> Steps[None]:
    """Lift a pause. The runs that waited for it go on."""
    yield from api.call("DELETE", _path(kind, name), query={"tenant": tenant}, repeatable=True)


def pauses(
    api: Exchange, *, history: bool = False, tenant: str | None = None, since: Moment = None, until: Moment = None
) -> Steps[list[Pause]]:
    """The pauses in force, newest first. `history` includes those that have been lifted."""
    query = {"history": history or None, "tenant": tenant, "since": since, "until": until}
    return [read(Pause, each) for each in (yield from items(api, "pauses", query=query))]


def resume(api: Exchange, run: Run | str, *, budget: Budget | Mapping[str, Any] | None = None) -> Steps[Run]:
    """Go on with a run that ended unresolved, and return the new run. Asked again, it returns the same one.

    That has what was left of the budget, but for the caps that `budget` sets. `{}` renews them all.
    """
    if isinstance(budget, Budget):
        budget = budget.model_dump(mode="json", exclude_unset=True)
    answer = yield from api.call("POST", ["runs", id_of(run), "resume"], body={"budget": budget}, repeatable=True)
    return read(Run, answer)


def effects(
    api: Exchange,
    *,
    tool: str | None = None,
    outcome: Outcome | str | None = None,
    agent: str | None = None,
    business_id: str | None = None,
    tenant: str | None = None,
    since: Moment = None,
    until: Moment = None,
    limit: int | None = 100,
) -> Steps[list[LedgerEffect]]:
    """Writes, newest first. `limit=None` gives them all."""
    query = {
        "tool": tool,
        "outcome": outcome,
        "agent": agent,
        "business_id": business_id,
        "tenant": tenant,
        "since": since,
        "until": until,
    }
    return [read(LedgerEffect, each) for each in (yield from items(api, "effects", query=query, limit=limit))]


def csv_request(api: Exchange, filters: Mapping[str, Moment]) -> httpx2.Request:
    return api.build("GET", ["effects"], {**filters, "format": "csv"}, None, {})


def _path(kind: PauseKind, name: str) -> list[str]:
    if kind not in ("agent", "tool"):
        raise SteadError(f'What is paused is an "agent" or a "tool", not {kind!r}.')
    return ["pauses", f"{kind}s", id_of(name)]
