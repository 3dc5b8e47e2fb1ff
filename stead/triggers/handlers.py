"""What an inbound webhook's handler is given, and what it returns."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from stead.core.budget import Budget
from stead.core.triggers import OnConflict
from stead.files.file import File


@dataclass(frozen=True)
class InboundEvent:
    """A delivery whose signature is right. That proves its sender, and not its text."""

    id: str
    """The sender's id for it, or else a hash of its body."""
    headers: Mapping[str, str] = field(repr=False)
    """Names match in any case. `Authorization` and cookies are left out."""
    body: bytes = field(repr=False)
    json: Any = field(repr=False)
    """The parsed body, or None if it is not JSON."""


@dataclass(frozen=True)
class Submit:
    """Starts a run, with the fields of a submission."""

    goal: str
    _: KW_ONLY
    agent: str | None = None
    """By default, the agent whose webhook it is."""
    input: Any = None
    attachments: Sequence[File | Mapping[str, str]] = ()
    untrusted: bool = True
    business_id: str | None = None
    user: str | None = None
    budget: Budget | Mapping[str, Any] | None = None
    tools: Sequence[str] | None = None
    concurrency_key: str | None = None
    on_conflict: OnConflict = "queue"


@dataclass(frozen=True)
class Callback:
    """Settles the call that returned `Pending(key)`: with its result, or as failed."""

    key: str
    _: KW_ONLY
    result: Any = None
    error: str | None = None


Handler = Callable[[InboundEvent], Submit | Callback | Awaitable[Submit | Callback | None] | None]
