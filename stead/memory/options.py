"""Declaring an agent's memory."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, GetPydanticSchema

from stead.core.budget import Duration, to_seconds
from stead.core.errors import DefinitionError
from stead.core.options import Flag, WholeNumber, exactly, must_be, option_problem, requiring
from stead.memory.embedding import Embedder, MiniLM

LIFETIME = timedelta(days=90)
LONGEST = timedelta(days=3650)


def _is_embedder(value: Any) -> bool:
    if isinstance(value, type):
        return False
    name = getattr(value, "name", None)
    return isinstance(name, str) and 0 < len(name) <= 200 and callable(getattr(value, "embed", None))


_Lifetime = Annotated[
    Duration,
    Field(gt=0, le=LONGEST.total_seconds()),
    exactly(int, float),
    BeforeValidator(to_seconds),
    must_be("more than 0 seconds and at most ten years"),
]
_Embedder = Annotated[
    Embedder,
    GetPydanticSchema(lambda _, handler: handler(Any)),  # Pydantic cannot check a protocol.
    requiring(_is_embedder),
    must_be("an object with a `name` and a method `embed(texts)`"),
]


@dataclass(frozen=True, kw_only=True)
class Memory:
    """What an agent keeps from one run to the next. `Agent(memory=True)` takes these defaults."""

    scope: Annotated[Literal["user", "agent"], must_be('"user" or "agent"')] = "user"
    """With "user", a run without a user recalls and remembers nothing. With "agent", a tenant's users share it all."""
    top_k: Annotated[WholeNumber, Field(ge=0, le=20), must_be("a whole number from 0 to 20")] = 5
    """The most entries that are recalled when a run starts."""
    floor: Annotated[float, Field(ge=0, le=1), exactly(int, float), must_be("a number from 0 to 1")] = 0.3
    """The least relevance, from 0 to 1, at which an entry is recalled."""
    lifetime: _Lifetime = LIFETIME
    episodes: Flag = True
    """Whether each run leaves an account of what it tried and how it ended."""
    embedder: _Embedder = MiniLM()  # noqa: RUF009 (it has no state)

    def __post_init__(self) -> None:
        if problem := option_problem(Memory, vars(self)):
            raise DefinitionError(f"Memory: {problem}.")
