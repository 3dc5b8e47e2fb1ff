"""The worker's view of a tool: everything that users need not rely on."""

import dataclasses
import inspect
import string
from decimal import Decimal
from enum import Enum
from typing import Any

from pydantic import BaseModel, ValidationError

from stead.core.errors import ToolError
from stead.core.records import ToolCard
from stead.core.schema import complaints, explain
from stead.core.text import clip, describe, digest, dumps, signature
from stead.tools.context import Context
from stead.tools.results import render
from stead.tools.tool import RATE, AnyTool, Arguments
from stead.tools.validators import has_validators


@dataclasses.dataclass(frozen=True)
class Parsed:
    """Valid arguments for a tool, with all that follows from them."""

    arguments: Arguments
    values: Arguments
    """In the tool's own types, defaults included."""
    fingerprint: str
    """Equal for calls that mean the same, however they are spelled: 20 and "20.00", or a default and nothing."""
    defaults: Arguments
    """What the call runs with that its arguments do not say."""
    summary: str


class BoundTool:
    def __init__(self, declared: AnyTool) -> None:
        self.tool = declared
        self.hooks = declared._hooks
        self.writes = declared._writes
        self._parameters = declared._parameters
        self._options = declared._options
        self.has_validators = self._parameters is not None and has_validators(self._parameters._model)
        self.secrets = tuple(self._options.get("secrets", ()))
        rate = RATE.fullmatch(self._options.get("rate_limit", ""))
        self.rate = (int(rate[1]), {"s": 1, "m": 60, "h": 3600, "d": 86_400}[rate[2][0]]) if rate else None

    @property
    def review_schema(self) -> dict[str, Any]:
        """The schema that a review holds, by which the API judges an edit."""
        return self._parameters.review_schema if self._parameters else self.tool.input_schema

    @property
    def has_own_schema(self) -> bool:
        """Whether the schema comes from a function's annotations, and not from a server, which can make it costly."""
        return self._parameters is not None

    @property
    def wants_context(self) -> bool:
        plain = self._parameters is not None and self._parameters.context_parameter is None
        return not plain or bool(self.hooks) or callable(self.tool.approval)

    def parse(self, arguments: Arguments) -> Arguments:
        """Validated arguments in the tool's own types. Raises `ToolError` naming each bad field."""
        if problem := complaints(self.tool.input_schema, arguments):
            raise ToolError(problem)
        try:
            return self._parameters.parse(arguments) if self._parameters else dict(arguments)
        except ValidationError as error:
            raise ToolError(explain(error.errors())) from error
        except Exception as error:
            raise ToolError(describe(error)) from error

    def examine(self, arguments: Arguments) -> Parsed:
        """Parse arguments, and work out what the gate and the ledger need of them. Raises `ToolError`."""
        values = self.parse(arguments)
        defaults = {name: _shown(value) for name, value in values.items() if name not in arguments}
        fingerprint = digest(self.tool.name, _canonical(values))
        return Parsed(arguments, values, fingerprint, defaults, self._summary(arguments | defaults, values))

    def call(self, ctx: Context, parsed: Arguments) -> Any:
        return self._parameters.call(ctx, parsed) if self._parameters else self.tool(ctx, parsed)

    @property
    def is_async(self) -> bool:
        return inspect.iscoroutinefunction(self.tool._function)

    def revive(self, result: Any) -> Any:
        return self._parameters.revive(result) if self._parameters else result

    def _summary(self, arguments: Arguments, parsed: Arguments) -> str:
        if template := self._options.get("summary"):
            try:
                return clip(_Plainly().vformat(template, (), parsed), 2000)
            except (LookupError, AttributeError, TypeError, ValueError):
                pass
        action = self.tool.description.split("\n\n")[0].replace("\n", " ").rstrip(". ")
        call = signature(self.tool.name, arguments, 400)
        return f"{clip(action, 300)}: {call}" if action else call

    @property
    def risk(self) -> str:
        if stated := self._options.get("risk"):
            return stated
        if self.tool.effect == "irreversible":
            return "It cannot be taken back."
        if self.writes:
            return "It changes an outside system." + (" It can be undone." if "undo" in self.hooks else "")
        return "Its arguments leave this system." if self.tool.outbound else "It changes nothing outside the run."

    @property
    def card(self) -> ToolCard:
        shown = {name: getattr(self.tool, name) for name in ToolCard.model_fields}
        return ToolCard(**{**shown, "approval": "rule" if callable(self.tool.approval) else self.tool.approval})


class _Plainly(string.Formatter):
    """A reviewer reads the summary, so a bare `{name}` gives no Python repr."""

    def format_field(self, value: Any, format_spec: str) -> str:
        composite = isinstance(value, BaseModel | Enum | dict | list | tuple | set | frozenset)
        if not format_spec and (composite or dataclasses.is_dataclass(value)):
            return _words(_shown(value))
        return format(value, format_spec)


def _words(value: Any, inner: bool = False) -> str:
    if not isinstance(value, dict | list):
        return value if isinstance(value, str) else dumps(value)
    if isinstance(value, dict):
        parts = [f"{key}: {_words(item, True)}" for key, item in value.items() if item is not None]
    else:
        parts = [_words(item, True) for item in value]
    return f"({', '.join(parts)})" if inner else ", ".join(parts) or "none"


def _shown(value: Any) -> Any:
    if value is None or type(value) in (str, bool):
        return value
    shown = render([value])
    return shown.value[0] if shown.is_json else shown.text


def _canonical(value: Any) -> Any:
    if isinstance(value, BaseModel) or (dataclasses.is_dataclass(value) and not isinstance(value, type)):
        value = dict(value) if isinstance(value, BaseModel) else dataclasses.asdict(value)
    if isinstance(value, dict):
        return {str(key): _canonical(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        items = [_canonical(item) for item in value]
        return sorted(items, key=str) if isinstance(value, set | frozenset) else items
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        sign, digits, exponent = Decimal(str(value)).as_tuple()
        kept = "".join(map(str, digits)).rstrip("0")
        return ["number", sign, kept, exponent + len(digits) - len(kept)] if kept and isinstance(exponent, int) else 0
    return _shown(value)
