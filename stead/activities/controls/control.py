"""What a control is: a tool that touches only Stead's own record, and so needs no gate and no ledger."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from stead.core.protocol import CallReport
from stead.core.records import Review
from stead.store.calls import Call
from stead.store.runs import RunRow, RunTx

if TYPE_CHECKING:
    from stead.activities.services import Services


@dataclass(frozen=True)
class Use:
    services: "Services"
    tx: RunTx
    call: Call
    review: Review | None = None
    prepared: Any = None
    seconds_left: float | None = None


@dataclass(frozen=True)
class Control:
    name: str
    description: str
    properties: dict[str, Any]
    perform: Callable[[Use], Awaitable[CallReport | None]]
    """Gives the call its result, under the run's lock. Or returns what the workflow must wait for first."""
    prepare: Callable[["Services", RunRow, Call], Awaitable[Any]] | None = None
    """Slow work, done before the lock is taken. Its value is `Use.prepared`."""
    required: int = 1
    """How many of the properties, from the first, must be given."""
    read: bool = False
    free: bool = False
    """Not counted against the budget for tool calls."""

    @property
    def schema(self) -> dict[str, Any]:
        required = list(self.properties)[: self.required]
        return {"type": "object", "properties": self.properties, "required": required, "additionalProperties": False}

    @property
    def definition(self) -> dict[str, Any]:
        return {"name": self.name, "description": self.description, "input_schema": self.schema}


def text(limit: int) -> dict[str, Any]:
    return {"type": "string", "minLength": 1, "maxLength": limit}
