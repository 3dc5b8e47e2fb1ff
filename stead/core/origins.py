"""The record of where a conversation's values came from. `core/vouching/` has the rules that read it."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

MAX_CHARACTERS = 1_000_000
"""Of one origin."""

OriginKind = Literal["instructions", "message", "result", "field", "approval", "context", "untrusted"]
"""
- `instructions`, `message`: the author's text, and a trusted goal, input, message or answer.
- `result`: what a trusted tool returned.
- `field`: the values of a result's `trusted_fields`.
- `approval`: the targets of a call that a reviewer approved.
- `context`: neither an outsider's nor known to be anyone else's, as the input beside an untrusted goal.
- `untrusted`: an outsider's text.

What the model writes is not an origin: its calls are stored as calls, and its other words vouch for nothing.
"""


@dataclass(frozen=True)
class Source:
    """Where a text came from: a tool's name, or words such as "the goal"."""

    name: str
    step: int | None = None

    def __str__(self) -> str:
        return self.name if self.step is None else f"{self.name} at step {self.step}"


@dataclass(frozen=True)
class Origin:
    """Texts that entered a conversation together."""

    kind: OriginKind
    source: Source
    texts: list[str]
    arguments: dict[str, Any] = field(default_factory=dict)
    """For a `result` or a `field`: what the model gave the tool."""
    at: datetime | None = None
    """When it was recorded."""
    taints: bool = False
    """It is what tainted its run."""


@dataclass(frozen=True)
class PastCall:
    """What the model has given a tool. Any tool may have stored it, for another to return."""

    arguments: dict[str, Any]
    at: datetime
    read: bool = False


def bounded(texts: list[str]) -> list[str]:
    """As much of the texts as one origin holds. No word is cut, since its start would be another value."""
    kept: list[str] = []
    room = MAX_CHARACTERS
    for text in texts:
        if len(text) > room:
            end = max(text.rfind(mark, 0, room) for mark in ' \n"')
            return [*kept, text[: max(end, 0)]]
        kept.append(text)
        room -= len(text)
    return kept
