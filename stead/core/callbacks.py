"""Callbacks: what one says, which calls it settles, and the URL that needs no key."""

import hmac
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel

from stead.core.errors import Conflict, Invalid, TooLarge
from stead.core.text import clean, clip, digest, dumps

MAX_BYTES = 1_000_000
MAX_KEY_LENGTH = 255
TOO_LARGE = f"A callback may have at most {MAX_BYTES:,} bytes. Send a reference that a tool can read instead."
_ERROR_CHARACTERS = 2000

Via = Literal["key", "url", "poll"]
State = Literal["listening", "overdue", "answered", "closed"]
"""`overdue` is a write whose outcome became unknown. `answered` has an answer that its run has not been given yet."""


class Answer(BaseModel):
    """How a pending call came out."""

    result: str | None = None
    """In the form in which the ledger stores what a tool returned. None if the call failed."""
    missing: str | None = None
    error: str | None = None
    fingerprint: str
    """Equal for answers that say the same."""
    via: Via
    key_id: str | None = None


class Continuation(BaseModel):
    """What a pending call needs to go on, when its own tool carries it to its end."""

    state: dict[str, Any]
    """The tool's own. It gets this back at the next step."""
    question: str | None = None
    review_id: str | None = None
    resends: bool = False
    """The next step sends the call again with what it has learnt, so a write's is taken at most once."""
    sent_until: datetime | None = None
    """Set while that step is being taken: when its worker is given up on."""


@dataclass(frozen=True)
class Acceptance:
    """What a tool said with `Pending`, and who is asked if no answer comes."""

    key: str | None = None
    timeout: float = 0
    poll: float | None = None
    reviewers: str | None = None
    review_seconds: float = 0
    continuation: Continuation | None = None


@dataclass
class Expected:
    """A call whose result a callback can bring: a write, with its `effect_id`, or a read."""

    id: str
    run_id: str
    step: int
    tool: str
    address: str
    own_address: str
    """That of its idempotency key, which its callback URL names."""
    state: State
    until: datetime
    effect_id: str | None = None
    call_index: int | None = None
    poll: float | None = None
    poll_at: datetime | None = None
    reviewers: str | None = None
    review_seconds: float = 0
    answer: Answer | None = None
    """Kept until the ledger or the call has it."""
    fingerprint: str | None = None
    """That of the answer that settled it."""
    answered_at: datetime | None = None
    continuation: Continuation | None = None

    def take(self, answer: Answer, now: datetime) -> None:
        self.state = "answered"
        self.answer = answer
        self.fingerprint = answer.fingerprint
        self.answered_at = now


def id_of_write(effect_id: str) -> str:
    return f"callback_{digest(effect_id)}"


def id_of_read(run_id: str, step: int, index: int) -> str:
    return f"callback_{digest(run_id, step, index)}"


def address(tenant: str, key: str) -> str:
    """Where a callback goes. It is a hash, since a key may name a person and outlives an erasure."""
    return digest(tenant, key)


def key_problem(key: object) -> str | None:
    if isinstance(key, str) and 0 < len(key) <= MAX_KEY_LENGTH and key.isprintable() and key not in (".", ".."):
        return None
    return f"A callback's key is text of 1 to {MAX_KEY_LENGTH} printable characters."


def answer_of(result: Any, error: str | None, via: Via, key_id: str | None) -> Answer:
    """Make an answer of a JSON value or an error. Its time grows with the value, so call it off the event loop."""
    said = result if error is None else error
    is_json = not isinstance(said, str)
    try:
        text = dumps(said) if is_json else clean(said)
    except (TypeError, ValueError, RecursionError) as problem:
        raise Invalid(f"A callback's result must be JSON: {problem}.") from problem
    if len(text.encode()) > MAX_BYTES:
        raise TooLarge(TOO_LARGE)
    if error is not None:
        return Answer(error=clip(text, _ERROR_CHARACTERS), fingerprint=digest("error", text), via=via, key_id=key_id)
    stored = dumps({"text": text, "is_json": is_json})
    return Answer(result=stored, fingerprint=fingerprint_of_result(result), via=via, key_id=key_id)


def fingerprint_of_result(result: Any) -> str:
    return digest("result", result)


def recipients(expected: Sequence[Expected], answer: Answer) -> list[Expected]:
    """The calls that a callback settles, of all that have had its key, oldest first. None for a repeat.

    Raises `Conflict` when they have been settled otherwise.
    """
    is_repeat = any(each.fingerprint == answer.fingerprint for each in expected)
    unsettled = [each for each in expected if each.state == "listening"]
    if not unsettled and expected[-1].state == "overdue":
        unsettled = [expected[-1]]
    if is_repeat and answer.error is not None:
        # It may be about the earlier call with this key. Failing a write by mistake would have the agent repeat it.
        return [each for each in unsettled if each.effect_id is None]
    if not (unsettled or is_repeat):
        raise Conflict("The call with this key has already been settled in another way, or has stopped waiting.")
    return unsettled


def url_path(secret: str, tenant: str, idempotency_key: str) -> str:
    return f"/callbacks/{tenant}/{idempotency_key}/{signature(secret, tenant, idempotency_key)}"


def signature(secret: str, tenant: str, idempotency_key: str) -> str:
    return hmac.new(secret.encode(), dumps([tenant, idempotency_key]).encode(), "sha256").hexdigest()[:32]
