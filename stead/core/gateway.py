"""When a gateway's call is the same as an earlier one, and when it gets that one's answer."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from stead.core.ledger import Entry
from stead.core.policy import Caller
from stead.core.records import Outcome
from stead.core.text import digest

GET_RESULT = "get_result"
"""The tool that every gateway has. Its name is reserved only there."""
TASKS = "io.modelcontextprotocol/tasks"
RUN_ID = "stead/runId"
JOINED = "stead/joined"
"""These two are keys in the `_meta` of a call's result."""
STEP = 1
"""A gateway's run has this one step, with one call."""
TAINT = "the gateway's caller"
REMEMBERED = timedelta(minutes=10)
"""How long after a success the same call gets the same result."""
DAY = timedelta(hours=24)
"""How far back an approval rule sees the caller's writes."""

_UNSETTLED = ("pending", "accepted", "unknown")
_HAPPENED = ("done", "partial")


@dataclass(frozen=True)
class EarlierCall:
    """The latest call with the same fingerprint."""

    run_id: str
    remembered: bool
    succeeded: bool
    outcomes: Sequence[Outcome]
    """Those of its writes."""
    since_settled: timedelta | None
    """The time since its run ended or, if that came later, since a write of it was settled. None while it is live."""


def joins(earlier: EarlierCall) -> bool:
    """Whether the same call, sent now, is that call. Otherwise it starts a run of its own."""
    if earlier.since_settled is None or any(outcome in _UNSETTLED for outcome in earlier.outcomes):
        return True
    if not earlier.remembered or earlier.since_settled >= REMEMBERED:
        return False
    if any(outcome in _HAPPENED for outcome in earlier.outcomes):
        return True
    return earlier.succeeded and "undone" not in earlier.outcomes


def is_fresh(write: Entry, now: datetime) -> bool:
    """Whether a write is under way or has just been made, so that an identical one may be the same call again."""
    if write.outcome == "pending":
        return True
    return write.outcome in _HAPPENED and now - write.key_created_at < REMEMBERED


def caller_id(gateway: str, caller: Caller) -> str:
    """Names one principal at one gateway."""
    return digest(caller.tenant, gateway, caller.key_id)


def fingerprints(
    caller: str, user: str | None, tool: str, arguments: dict[str, Any], schema: dict[str, Any]
) -> tuple[str, str]:
    """The fingerprint of a call without the arguments that only repeat a default, and of the call as it was sent.

    The first is stored. Both are looked for, since a deploy between two sendings can change the defaults.
    """
    sent = _with_whole_numbers(arguments)
    defaults = {
        name: digest(_with_whole_numbers(shape["default"]))
        for name, shape in schema.get("properties", {}).items()
        if isinstance(shape, dict) and "default" in shape
    }
    meant = {name: value for name, value in sent.items() if name not in defaults or defaults[name] != digest(value)}
    return digest(caller, user, tool, meant), digest(caller, user, tool, sent)


def _with_whole_numbers(value: Any) -> Any:
    """JSON in which 20.0 is written as 20."""
    if isinstance(value, dict):
        return {name: _with_whole_numbers(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_whole_numbers(item) for item in value]
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value
