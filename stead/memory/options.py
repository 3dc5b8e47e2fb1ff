"""Declaring an agent's memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from stead.core.budget import Duration, to_seconds
from stead.core.errors import DefinitionError
from stead.memory.embedding import Embedder, MiniLM

LIFETIME = timedelta(days=90)
LONGEST = timedelta(days=3650)


@dataclass(frozen=True, kw_only=True)
class Memory:
    """What an agent keeps from one run to the next. `Agent(memory=True)` takes these defaults."""

    scope: Literal["user", "agent"] = "user"
    """With "user", a run without a user recalls and remembers nothing. With "agent", a tenant's users share it all."""
    top_k: int = 5
    """The most entries that are recalled when a run starts."""
    floor: float = 0.3
    """The least relevance, from 0 to 1, at which they are."""
    lifetime: Duration = LIFETIME
    episodes: bool = True
    """Whether each run leaves an account of what it tried and how it ended."""
    embedder: Embedder = MiniLM()  # noqa: RUF009 (it has no state)

    def __post_init__(self) -> None:
        if problem := next(self._problems(), None):
            raise DefinitionError(f"Memory: {problem}.")

    def _problems(self) -> Iterator[str]:
        if self.scope not in ("user", "agent"):
            yield '`scope` must be "user" or "agent"'
        if type(self.top_k) is not int or not 0 <= self.top_k <= 20:
            yield "`top_k` must be a whole number from 0 to 20"
        if type(self.floor) not in (int, float) or not 0 <= self.floor <= 1:
            yield "`floor` must be a number from 0 to 1"
        seconds = to_seconds(self.lifetime)
        if type(seconds) not in (int, float) or not 0 < seconds <= LONGEST.total_seconds():
            yield "`lifetime` must be more than 0 seconds and at most ten years"
        if not isinstance(self.episodes, bool):
            yield "`episodes` must be True or False"
        name, embed = getattr(self.embedder, "name", None), getattr(self.embedder, "embed", None)
        if isinstance(self.embedder, type) or not (isinstance(name, str) and 0 < len(name) <= 200 and callable(embed)):
            yield "`embedder` must be an object with a `name` and a method `embed(texts)`"
