"""What each endpoint can do with each model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from stead.model import messages_schemas
from stead.model.endpoint import Endpoint


@dataclass(frozen=True, kw_only=True)
class Profile:
    enforceable: Callable[[dict[str, Any]], dict[str, Any] | None]
    """Gives an answer's schema as the endpoint can enforce it, or None when it cannot."""
    lacks: tuple[str, ...] = ()
    """What Stead does without on this endpoint, in words for a person."""


def of(name: str, endpoint: Endpoint) -> Profile:
    return Profile(enforceable=messages_schemas.enforceable)
