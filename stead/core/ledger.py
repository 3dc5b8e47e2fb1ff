"""The rules that keep a write from happening twice."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import Enum, auto
from typing import Any

from stead.core.records import Effect, Outcome
from stead.core.text import signature

MAX_ATTEMPTS = 3
FRESH_CLAIM_SECONDS = 2.0
"""A claim older than this is looked at again before its attempt: the worker may have been frozen meanwhile."""
KEY_LIFETIME = timedelta(hours=24)
"""How long a target is trusted to remember an idempotency key."""


@dataclass
class Entry:
    """One write in the ledger: its intent, its attempts and its outcome."""

    id: str
    run_id: str
    step: int
    tool: str
    version: str
    arguments: dict[str, Any]
    fingerprint: str
    idempotency_key: str
    key_created_at: datetime
    review_id: str | None = None
    undoes: str | None = None
    outcome: Outcome = "pending"
    attempts: int = 0
    harmless: list[int] = field(default_factory=list)
    """The attempts that are known to have done nothing."""
    inherited_doubt: bool = False
    """An earlier entry with this key may have happened."""
    refused: bool = False
    """No further attempt is made: the tool raised `ToolError` or blocked its worker, or the record was restored."""
    worker: str | None = None
    """Who began the latest attempt and has not yet said how it went."""
    deadline: datetime | None = None
    result: str | None = None
    """What the tool returned, as JSON."""
    detail: str | None = None
    outcome_review_id: str | None = None

    @property
    def in_doubt(self) -> bool:
        """Whether some attempt may have happened."""
        return self.inherited_doubt or self.attempts > len(self.harmless)

    def rule_out(self) -> None:
        """Note the target's own word that it did not happen. An identical call then gets a key of its own."""
        self.harmless = list(range(1, self.attempts + 1))
        self.inherited_doubt = False
        self.refused = True
        self.result = None

    @property
    def effect(self) -> Effect:
        return Effect.model_construct(**{name: getattr(self, name) for name in Effect.model_fields})


class Move(Enum):
    ATTEMPT = auto()
    WAIT = auto()
    PAUSE = auto()
    RECONCILE = auto()
    ASK = auto()
    FAIL = auto()


def next_move(
    entry: Entry,
    now: datetime,
    *,
    holder_alive: bool,
    idempotent: bool,
    can_reconcile: bool,
    stopping: bool,
    paused: bool = False,
) -> Move:
    """What to do about a pending entry. In a pause, a run that is stopping neither waits nor makes an attempt."""
    before_deadline = entry.deadline is not None and now < entry.deadline
    if entry.worker and holder_alive and before_deadline:
        return Move.WAIT
    may_attempt = entry.attempts < MAX_ATTEMPTS and not entry.refused and not (paused and stopping)
    attempt = Move.PAUSE if paused else Move.ATTEMPT
    if not entry.in_doubt:
        return attempt if may_attempt and not stopping else Move.FAIL
    if idempotent and may_attempt and now - entry.key_created_at < KEY_LIFETIME:
        return attempt
    if can_reconcile:
        # Until its deadline, the request may still be on its way to the target.
        return Move.WAIT if before_deadline else Move.RECONCILE
    return Move.ASK


def lends_key(earlier: Entry, now: datetime) -> bool:
    """Whether an identical call takes this entry's key: it may have happened, and nothing has shown that it did.

    That includes an entry declared `not_happened`, since only the key excludes a frozen worker's late duplicate.
    """
    unconfirmed = earlier.outcome in ("pending", "unknown", "failed")
    return unconfirmed and earlier.in_doubt and now - earlier.key_created_at < KEY_LIFETIME


def backoff(attempt: int) -> float:
    return 0.5 * 3.0 ** (attempt - 1)


def ledger_news(entries: Sequence[Entry], outlived: Collection[str] = ()) -> list[str]:
    """Lines that tell a model of the writes whose outcome may have changed since it saw their results.

    `outlived` names those that were still accepted when their run stopped.
    """
    changed = [
        entry for entry in entries if entry.outcome == "undone" or entry.outcome_review_id or entry.id in outlived
    ]
    return [
        f"The ledger now says that {signature(entry.tool, entry.arguments)} is {entry.outcome}."
        for entry in changed[-50:]
    ]
