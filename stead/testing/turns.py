"""What a script can answer with."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, Literal, Self

from stead.testing.errors import ERROR_TYPES


class Call:
    """The model calls a tool. Arguments go in a mapping, as keywords, or both."""

    def __init__(self, name: str, arguments: Mapping[str, Any] | None = None, /, **kwargs: Any) -> None:
        self.name = name
        self.arguments = {**(arguments or {}), **kwargs}

    def __repr__(self) -> str:
        return f"Call({self.name!r}, {self.arguments!r})"


@dataclass(frozen=True)
class Thinking:
    """A thought among the parts of a `Reply`, for one that thinks again after it has begun to speak."""

    text: str
    redacted: bool = False


class Reply:
    """One message of the model: thinking, then text and calls in the order given."""

    _writing_seconds = 0.0
    """How long a stream takes over it. Only `stead up --scripted` sets this, so that a person sees it being written."""

    def __init__(
        self,
        *parts: str | Call | Thinking,
        thinking: str | None = None,
        redacted_thinking: bool = False,
        stop_reason: str | None = None,
        delay: float = 0.0,
        output_tokens: int | None = None,
        times: int = 1,
    ) -> None:
        for part in parts:
            if not isinstance(part, str | Call | Thinking):
                raise TypeError(f"A part of a Reply is a str or a Call, not {part!r}.")
        # An empty text is sent only ahead of a thought, which is where the API sends one.
        self.parts = tuple(
            part for part, after in zip_longest(parts, parts[1:]) if part != "" or isinstance(after, Thinking)
        )
        self.thinking = thinking
        self.redacted_thinking = redacted_thinking
        self.stop_reason = stop_reason
        self.delay = delay
        self.output_tokens = output_tokens
        self.times = times

    def __repr__(self) -> str:
        return f"Reply({', '.join(map(repr, self.parts))})"


class Fault:
    """An HTTP error. The class methods make streams that start well and then break."""

    def __init__(
        self,
        status: int,
        *,
        retry_after: float | None = None,
        message: str | None = None,
        error_code: str | None = None,
        times: int = 1,
    ) -> None:
        if not 400 <= status <= 599:
            raise ValueError(f"A Fault needs an error status, from 400 to 599, not {status}.")
        self._kind: Literal["status", "mid_stream", "cut", "drop"] = "status"
        self._after = 0
        self.status = status
        self.retry_after = retry_after
        self.message = message or ("Overloaded" if status == 529 else f"Scripted fault with status {status}")
        self.error_code = error_code
        self.times = times

    @classmethod
    def mid_stream(cls, after: int = 4, *, type: str = "overloaded_error", times: int = 1) -> Self:
        """An error event follows `after` deltas."""
        statuses = {name: status for status, name in ERROR_TYPES.items()}
        if type not in statuses:
            raise ValueError(f"{type!r} is not an error type of the API. Use one of: {', '.join(statuses)}.")
        fault = cls(statuses[type], times=times)
        fault._kind = "mid_stream"
        fault._after = after
        return fault

    @classmethod
    def cut(cls, after: int = 4, *, times: int = 1) -> Self:
        """The response ends cleanly after `after` deltas, with no stop reason."""
        fault = cls(500, times=times)
        fault._kind = "cut"
        fault._after = after
        return fault

    @classmethod
    def drop(cls, after: int = 4, *, times: int = 1) -> Self:
        """The connection closes after `after` deltas."""
        fault = cls(500, times=times)
        fault._kind = "drop"
        fault._after = after
        return fault

    def __repr__(self) -> str:
        if self._kind == "status":
            return f"Fault({self.status})"
        return f"Fault.{self._kind}(after={self._after})"
