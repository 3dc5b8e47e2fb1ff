"""What the fake model needs of a wire format."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from stead.testing.errors import Json
from stead.testing.request import Request
from stead.testing.tokens import serialize
from stead.testing.turns import Fault, Reply


@dataclass(frozen=True)
class Frame:
    """One server-sent event."""

    data: bytes
    is_delta: bool = False

    @classmethod
    def named(cls, event: Json, *, is_delta: bool = False) -> "Frame":
        return cls(b"event: %b\ndata: %b\n\n" % (event["type"].encode(), serialize(event)), is_delta)

    @classmethod
    def unnamed(cls, event: Json, *, is_delta: bool = False) -> "Frame":
        return cls(b"data: %b\n\n" % serialize(event), is_delta)


@dataclass(frozen=True)
class Draft:
    """A reply that is ready to send, as one body or as a stream."""

    body: Json
    usage: Json
    """Under the names of the Messages API."""
    frames: Callable[[], list[Frame]]
    """The first frame goes out before the reply's delay."""
    ping: Frame
    error_frames: Callable[[Fault, str], list[Frame]]
    """How the stream reports a fault, given the request's id."""


class Format(Protocol):
    id_header: str

    def check_headers(self, headers: dict[str, str]) -> None: ...

    def accept(self, request: Request, context_window: int) -> Callable[[Reply], Draft]:
        """Check a request, and return the function that spells its reply. Raises `Refused`."""

    def as_fault(self, reply: Reply) -> Fault | None:
        """The error that stands for the reply's stop reason, if the format has no such stop reason."""

    def error_body(self, fault: Fault, request_id: str) -> Json: ...
