"""The worker's view of a tool: everything that users need not rely on."""

import dataclasses
import functools
import inspect
import string
from decimal import Decimal
from enum import Enum
from typing import Any

from pydantic import BaseModel, ValidationError

from stead.core.ask import Ask
from stead.core.errors import ToolError
from stead.core.records import ToolCard
from stead.core.schema import complaints, explain
from stead.core.text import clip, describe, digest, dumps, signature
from stead.core.vouching.rule import Declaration
from stead.tools import wire
from stead.tools.context import Context
from stead.tools.results import render
from stead.tools.tool import RATE, AnyTool, Arguments
from stead.tools.validators import has_validators

_PERIOD_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}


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
    """A declared tool, with what the engine needs to parse, describe and make its calls."""

    def __init__(self, declared: AnyTool) -> None:
        self.tool = declared
        self.hooks = declared._hooks
        self.writes = declared._writes
        self._parameters = declared._parameters
        self._options = declared._options
        self.has_validators = self._parameters is not None and has_validators(self._parameters._model)
        self.user_secrets = tuple(self._options.get("user_secrets", ()))
        self.secrets = (*self._options.get("secrets", ()), *self.user_secrets)
        """All that it needs. A name that is in both options must be the user's own."""
        self.rate = _parse_rate(self._options.get("rate_limit", ""))

    @property
    def review_schema(self) -> dict[str, Any]:
        """The schema that a review holds, by which the API judges an edit."""
        if self._parameters:
            return self._parameters.review_schema
        return self.tool.input_schema

    @property
    def has_own_schema(self) -> bool:
        """Whether the schema comes from a function's annotations, and not from a server, which can make it costly."""
        return self._parameters is not None

    @property
    def wants_context(self) -> bool:
        function_takes_context = self._parameters is None or self._parameters.context_parameter is not None
        return function_takes_context or bool(self.hooks) or callable(self.tool.approval)

    @functools.cached_property
    def declaration(self) -> Declaration:
        return Declaration(self.tool.targets, self.tool.input_schema)

    @functools.cached_property
    def _own_names(self) -> dict[str, str]:
        return {alias: name for name, alias in wire.aliases(self.tool.input_schema).items()}

    def with_own_names(self, arguments: Arguments) -> Arguments:
        """Rename the arguments that the model knows by an alias. Raises `ToolError` for one that has both names."""
        renamed = {self._own_names.get(name, name): value for name, value in arguments.items()}
        if len(renamed) < len(arguments):
            raise ToolError("An argument is given twice, under its name and under its title.")
        return renamed

    def parse(self, arguments: Arguments) -> Arguments:
        """Validate arguments, and return them in the tool's own types. Raises `ToolError` naming each bad field."""
        if problem := complaints(self.tool.input_schema, arguments):
            raise ToolError(problem)
        try:
            if self._parameters:
                return self._parameters.parse(arguments)
            return dict(arguments)
        except ValidationError as error:
            raise ToolError(explain(error.errors())) from error
        except Exception as error:
            raise ToolError(describe(error)) from error

    def examine(self, arguments: Arguments) -> Parsed:
        """Parse arguments, and work out what the gate and the ledger need of them. Raises `ToolError`."""
        values = self.parse(arguments)
        defaults = {name: _as_json(value) for name, value in values.items() if name not in arguments}
        fingerprint = digest(self.tool.name, _canonical(values))
        return Parsed(arguments, values, fingerprint, defaults, self._summary(arguments | defaults, values))

    def call(self, ctx: Context, parsed: Arguments) -> Any:
        if self._parameters:
            return self._parameters.call(ctx, parsed)
        return self.tool(ctx, parsed)

    @property
    def is_async(self) -> bool:
        return inspect.iscoroutinefunction(self.tool._function)

    def revive(self, result: Any) -> Any:
        """Turn a stored result back into the function's return type, when it still fits."""
        if self._parameters:
            return self._parameters.revive(result)
        return result

    def _summary(self, arguments: Arguments, parsed: Arguments) -> str:
        if template := self._options.get("summary"):
            try:
                return clip(_SummaryFormatter().vformat(template, (), parsed), 2000)
            except (LookupError, AttributeError, TypeError, ValueError):
                pass
        action = self.tool.description.split("\n\n")[0].replace("\n", " ").rstrip(". ")
        call = signature(self.tool.name, arguments, 400)
        if not action:
            return call
        return f"{clip(action, 300)}: {call}"

    @property
    def risk(self) -> str:
        if stated := self._options.get("risk"):
            return stated
        if self.tool.effect == "irreversible":
            return "It cannot be taken back."
        if self.writes and "undo" in self.hooks:
            return "It changes an outside system. It can be undone."
        if self.writes:
            return "It changes an outside system."
        if self.tool.outbound:
            return "Its arguments leave this system."
        return "It changes nothing outside the run."

    @property
    def card(self) -> ToolCard:
        fields = {name: getattr(self.tool, name) for name in ToolCard.model_fields if name not in ("count", "user")}
        approval = self.tool.approval
        if callable(approval):
            fields["approval"] = "rule"
        elif isinstance(approval, Ask):
            reviewers = approval.group or self.tool.reviewers
            fields |= {"approval": "always", "reviewers": reviewers, "count": approval.count, "user": approval.user}
        return ToolCard(**fields)


def _parse_rate(rate_limit: str) -> tuple[int, int] | None:
    """Read a limit such as "10/minute" as a number of calls and a period in seconds."""
    found = RATE.fullmatch(rate_limit)
    if not found:
        return None
    calls, unit = found.groups()
    return int(calls), _PERIOD_SECONDS[unit[0]]


class _SummaryFormatter(string.Formatter):
    """Fills in a summary for a reviewer: a bare `{name}` gives plain words, and never a Python repr."""

    def format_field(self, value: Any, format_spec: str) -> str:
        composite = isinstance(value, BaseModel | Enum | dict | list | tuple | set | frozenset)
        if not format_spec and (composite or dataclasses.is_dataclass(value)):
            return _in_words(_as_json(value))
        return format(value, format_spec)


def _in_words(value: Any, *, nested: bool = False) -> str:
    """Write JSON data as a list with commas. What is nested goes in brackets."""
    if isinstance(value, str):
        return value
    if isinstance(value, dict):
        parts = [f"{key}: {_in_words(item, nested=True)}" for key, item in value.items() if item is not None]
    elif isinstance(value, list):
        parts = [_in_words(item, nested=True) for item in value]
    else:
        return dumps(value)
    text = ", ".join(parts)
    if nested:
        return f"({text})"
    return text or "none"


def _as_json(value: Any) -> Any:
    if value is None or type(value) in (str, bool):
        return value
    rendered = render([value])
    if rendered.is_json:
        return rendered.value[0]
    return rendered.text


def _canonical(value: Any) -> Any:
    """Make JSON data that is equal for values that mean the same, for a call's fingerprint."""
    if isinstance(value, BaseModel):
        value = dict(value)
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = dataclasses.asdict(value)
    if isinstance(value, dict):
        return {str(key): _canonical(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_canonical(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted((_canonical(item) for item in value), key=str)
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        sign, digits, exponent = Decimal(str(value)).as_tuple()
        significant = "".join(map(str, digits)).rstrip("0")
        if not significant or not isinstance(exponent, int):  # Zero, or not finite.
            return 0
        return ["number", sign, significant, exponent + len(digits) - len(significant)]
    return _as_json(value)
