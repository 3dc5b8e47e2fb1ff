"""What the engine asks of a model, whatever format its server speaks."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Literal, Protocol

from stead.core.budget import Usage
from stead.core.messages import Block, Message, ToolUseBlock
from stead.core.text import clean, clip
from stead.model.prompt import Prompt

Purpose = Literal["step", "summary", "closing", "critic"]
"""Why the model is asked: for a run's next step, a summary of its transcript, its closing account, or a verdict."""

FailureKind = Literal["transient", "deadline", "spend_cap", "access", "overflow", "signature", "invalid", "permanent"]
"""Why a call gave no reply.

- `transient`: a passing fault of the provider or the network, or a rate limit.
- `deadline`: the call outlasted its `seconds`.
- `spend_cap`: the account has no credit or quota left.
- `access`: the key is missing or wrong, or the account has no such model.
- `overflow`: the prompt is too long.
- `signature`: the server refuses the reasoning of earlier steps.
- `invalid`: the server refuses an image or a document.
- `permanent`: any other bad request.
"""
DeltaKind = Literal["text", "thinking"]
OnDelta = Callable[[DeltaKind, str], None]


@dataclass(frozen=True, kw_only=True)
class ModelRequest:
    purpose: Purpose
    prompt: Prompt
    messages: list[Message]
    max_tokens: int
    words_only: bool = False
    """The reply must be prose: no tool call and no structured answer."""
    run_id: str | None = None
    api_key: str | None = field(default=None, repr=False)
    """The value of the endpoint's `secret` for this run."""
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
    request_id: str | None = None
    """What the provider's support asks for."""
    hour_cache_tokens: int = 0
    """How many of the cache writes are kept for an hour, which costs more."""
    warnings: list[str] = field(default_factory=list)
    """What the model was not given, or may not have read. They go into the trace, and hold none of a run's content."""
    unreadable: dict[str, str] = field(default_factory=dict)
    """Why a call's arguments could not be kept, by the call's id."""

    @property
    def text(self) -> str:
        texts = [block["text"] for block in self.blocks if block["type"] == "text"]
        return clean("\n".join(text for text in texts if text.strip()))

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
        self,
        message: str,
        kind: FailureKind,
        *,
        billed: bool = False,
        retry_after: float | None = None,
        rate_limited: bool = False,
        request_id: str | None = None,
    ) -> None:
        super().__init__(clean(clip(message, 1000)))
        self.kind = kind
        self.billed = billed
        """The reply had begun, so the call may have cost money."""
        self.retry_after = retry_after
        self.rate_limited = rate_limited
        """The provider works, and asks for fewer requests."""
        self.request_id = request_id

    @property
    def with_request_id(self) -> str:
        if self.request_id:
            return f"{self} (request {self.request_id})"
        return str(self)


class ModelClient(Protocol):
    async def call(self, request: ModelRequest) -> Reply:
        """Ask for one reply. Raises `ModelFailure`."""
        ...

    async def close(self) -> None: ...
