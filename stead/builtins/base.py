"""What the built-in toolsets share: checked arguments, and tools whose options can be overridden."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, TypeVar, cast

from pydantic import ConfigDict, Field, ValidationError, validate_call

from stead.core.errors import DefinitionError, ToolError, TransientError
from stead.core.hints import suggest
from stead.net import NoAnswer
from stead.tools.context import Context
from stead.tools.secrets import Secrets
from stead.tools.tool import AnyTool, Options, tool
from stead.tools.toolset import Toolset

Init = TypeVar("Init", bound=Callable[..., None])
Overrides = dict[str, dict[str, Any]] | None
Prefix = Annotated[str, Field(pattern=r"^[a-zA-Z0-9_-]{0,64}$")]
Count = Annotated[int, Field(gt=0)]
Seconds = Annotated[float, Field(gt=0, le=43_200)]
Characters = Annotated[int, Field(ge=200, le=1_000_000)]

CHARACTERS = 15_000
"""A little under the size from which the model gets a preview and a handle instead."""
SPARE_SECONDS = 30
"""Added to a toolset's own time cap for the tool's timeout, so that the cap, which explains itself, comes first."""


def checked(init: Init) -> Init:
    """Check a constructor's arguments against its annotations. No message quotes a value, which may be a secret."""
    validated = validate_call(config=ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True))(init)
    names = list(inspect.signature(init).parameters)[1:]

    @functools.wraps(init)
    def construct(self: object, *misuse: object, **arguments: Any) -> None:
        kind = type(self).__name__
        if misuse:
            raise DefinitionError(f"{kind}: give every argument by name, as in {kind}({names[0]}=...).")
        for name in arguments.keys() - set(names):
            raise DefinitionError(f"{kind}: there is no argument `{name}`. {suggest(name, names)}")
        try:
            validated(self, **arguments)
        except ValidationError as error:
            first = error.errors()[0]
            if first["type"].startswith("missing"):
                problem = "is required"
            else:
                problem = f"is not valid. {first['msg'].replace('Value error, ', '')}"
            raise DefinitionError(f"{kind}: `{first['loc'][0]}` {problem}.") from None

    return cast(Init, construct)


@dataclass(frozen=True)
class ToolSpec:
    """One tool of a built-in toolset, before the user's overrides."""

    function: Callable[..., Any]
    """Its name, without a leading underscore, is the tool's."""
    options: Options
    note: str = ""
    """Added to the description: what the model has to know about this configuration."""


class Builtin(Toolset):
    def _set_tools(self, declared: list[ToolSpec], options: Overrides, prefix: str) -> None:
        """Set `tools` from their declarations and the user's overrides."""
        names = [item.function.__name__.removeprefix("_") for item in declared]
        # A tool may be named with its prefix or without.
        given = {}
        for name, overrides in (options or {}).items():
            if name not in names:
                name = name.removeprefix(prefix)
            given[name] = overrides
        for name in given.keys() - set(names):
            raise self._definition_error(f"`options` names {name}, but the tools are {', '.join(names)}")
        self.tools = [
            _make_tool(item, prefix + name, given.get(name, {})) for name, item in zip(names, declared, strict=True)
        ]

    def _definition_error(self, problem: str) -> DefinitionError:
        return DefinitionError(f"{type(self).__name__}: {problem}.")


def masked(ctx: Context, text: str) -> str:
    """Mask secrets in a text that is about to be cut. The worker's own masking comes later, and misses short pieces."""
    if isinstance(ctx.secrets, Secrets):
        return ctx.secrets.mask(text)
    return text


def window(text: str, start: int, limit: int) -> str:
    """Cut `limit` characters out of a long text, with a note that says how to get the next ones."""
    end = start + limit
    if start and start >= len(text):
        return f"[There are only {len(text):,} characters.]"
    if end >= len(text):
        return text[start:]
    return f"{text[start:end]}\n[Cut at character {end:,} of {len(text):,}. For more, call again with start={end}.]"


def _as_write(read: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap an outbound read that was declared a write. Its errors do not tell whether the request arrived."""

    @functools.wraps(read)
    async def write(*positional: Any, **arguments: Any) -> Any:
        try:
            return await read(*positional, **arguments)
        except (ToolError, TransientError) as error:
            raise NoAnswer(str(error)) from error

    return write


def _make_tool(item: ToolSpec, name: str, overrides: dict[str, Any]) -> AnyTool:
    options: dict[str, Any] = {"name": name, **item.options, **overrides}
    if isinstance(overrides.get("secrets"), list | tuple):
        options["secrets"] = list(dict.fromkeys([*item.options.get("secrets", ()), *overrides["secrets"]]))
    function = item.function
    if item.options.get("outbound") and options["effect"] in ("write", "irreversible"):
        function = _as_write(function)
    made: AnyTool = tool(**options)(function)
    if item.note and "description" not in overrides:
        made.description = f"{made.description}\n\n{item.note.strip()}"
    return made
