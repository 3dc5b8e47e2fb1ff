"""What the engine asks of a model, whatever format its server speaks."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Literal, Protocol

from stead.core.budget import Tariff, Usage
from stead.core.messages import Block, Message, ToolUseBlock
from stead.core.text import clean, clip
from stead.model.prompt import Prompt

Purpose = Literal["step", "summary", "closing", "critic"]
"""Why the model is asked: for a run's next step, a summary of its transcript, its closing account, or a verdict."""

FailureKind = Literal["transient", "permanent", "invalid", "overflow", "signature", "deadline"]
OnDelta = Callable[[Literal["text", "thinking"], str], None]


@dataclass(frozen=True, kw_only=True)
class ModelRequest:
    purpose: Purpose
    prompt: Prompt
    messages: list[Message]
    max_tokens: int
    words_only: bool = False
    """The reply must be prose: no tool call and no structured answer."""
    run_id: str | None = None
    seconds: float | None = None
    """How long the call may take."""
    on_delta: OnDelta | None = None
    """Is given each part of the reply's text and thinking as it arrives."""


class Stop(Enum):
    """Why the model stopped writing."""

    FINISHED = auto()
    """It has answered, or has asked for calls."""
    PAUSED = auto()
    """It goes on when it is sent its own reply."""
    COMPACTED = auto()
    """Its server has shortened the transcript. It goes on when it is told to."""
    OUT_OF_TOKENS = auto()
    OUT_OF_CONTEXT = auto()
    REFUSED = auto()
    UNUSABLE = auto()


@dataclass(kw_only=True)
class Reply:
    stop: Stop
    stop_reason: str
    """The provider's own word for `stop`, for the trace."""
    blocks: list[Block] = field(default_factory=list)
    refusal: str | None = None
    """Why the model refused, if it said."""
    usage: Usage = field(default_factory=Usage)
    model: str | None = None
    id: str | None = None
    unreadable: dict[str, str] = field(default_factory=dict)
    """Why a call's arguments could not be kept, by the call's id."""

    @property
    def text(self) -> str:
        return clean("\n".join(block["text"] for block in self.blocks if block["type"] == "text"))

    @property
    def thinking(self) -> str:
        parts = [block.get("thinking", "") if block["type"] == "thinking" else "" for block in self.blocks]
        return "\n".join(parts).strip()

    @property
    def calls(self) -> list[ToolUseBlock]:
        return [block for block in self.blocks if block["type"] == "tool_use"]


class ModelFailure(Exception):
    """A call that gave no reply."""

    def __init__(
        self, message: str, kind: FailureKind, *, billed: bool = False, retry_after: float | None = None
    ) -> None:
        super().__init__(clean(clip(message, 1000)))
        self.kind = kind
        self.billed = billed
        """The reply had begun, so the call may have cost money."""
        self.retry_after = retry_after


@dataclass(frozen=True)
class Profile:
    """What an endpoint can do with one model, and at what price."""

    context_window: int
    list_price: Tariff | None
    enforceable: Callable[[dict[str, Any]], dict[str, Any] | None]
    """Gives an answer's schema as the endpoint can enforce it, or None when it cannot."""


class Model(Protocol):
    def profile(self, name: str) -> Profile: ...

    async def call(self, request: ModelRequest) -> Reply:
        """Ask for one reply. Raises `ModelFailure`."""
        ...

    async def close(self) -> None: ...
