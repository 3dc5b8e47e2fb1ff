"""Declaring a tool."""

import inspect
import re
import string
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Generic, ParamSpec, Required, TypedDict, TypeVar, Unpack, get_args

from stead.core.budget import Duration, to_seconds
from stead.core.errors import DefinitionError
from stead.core.hints import suggest
from stead.core.policy import Approval, EffectKind
from stead.core.schema import schema_problem
from stead.tools import wire
from stead.tools.context import Context
from stead.tools.signature import Signature

P = ParamSpec("P")
R = TypeVar("R")
Hook = TypeVar("Hook", bound=Callable[..., Any])
Arguments = dict[str, Any]
Rule = Callable[[Context, Arguments], Approval | Awaitable[Approval]]

SECRET_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,127}")
RATE = re.compile(r"([1-9][0-9]*) ?/ ?(s|sec|second|m|min|minute|h|hour|d|day)")


class Options(TypedDict, total=False):
    effect: Required[EffectKind]
    approval: Approval | Rule
    reviewers: str
    four_eyes: bool
    idempotent: bool
    repeatable: bool
    trusted: bool
    outbound: bool
    timeout: Duration
    summary: str
    risk: str
    version: int | str
    secrets: Sequence[str]
    rate_limit: str


_OPTIONS = list(Options.__annotations__)


class Tool(Generic[P, R]):
    """Something that an agent can do, made by `@tool` or `from_schema`.

    Calling it calls the function, with no gate and no ledger.
    """

    def __init__(
        self,
        function: Callable[P, R],
        name: str,
        description: str,
        input_schema: dict[str, Any],
        options: Options,
        parameters: Signature | None = None,
    ) -> None:
        _check(name, input_schema, options)
        check_hook(f"Tool {name}", function)
        if callable(rule := options.get("approval")):
            check_hook(f"Tool {name}: its approval rule", rule, "ctx", "arguments")
        self.name = name
        self.description = description
        self.input_schema = input_schema
        self.effect = options["effect"]
        self.approval = options.get("approval", "auto")
        self.reviewers = options.get("reviewers")
        self.four_eyes = options.get("four_eyes", False)
        self.idempotent = options.get("idempotent", False)
        self.repeatable = options.get("repeatable", False)
        self.trusted = options.get("trusted", False)
        self.outbound = options.get("outbound", False)
        self.timeout: float = to_seconds(options.get("timeout", 60))
        self.version = str(options.get("version", 1))
        self.__doc__ = description
        self._options = options
        self._function = function
        self._parameters = parameters
        self._hooks: dict[str, Callable[..., Any]] = {}

    @staticmethod
    def from_schema(
        *,
        name: str,
        description: str,
        input_schema: dict[str, Any],
        handler: Callable[[Context, Arguments], R],
        **options: Unpack[Options],
    ) -> "Tool[[Context, Arguments], R]":
        """A tool from a JSON Schema. `handler(ctx, arguments)` gets only arguments that satisfy it.

        A name that the Messages API refuses, such as `files.read`, is changed to one that it takes.
        """
        if problem := schema_problem(input_schema):
            raise DefinitionError(f"Tool {name}: `input_schema` is not a JSON Schema: {problem}")
        return Tool(handler, wire.name(name), description, {"type": "object", **input_schema}, options)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<Tool {self.name}>"

    def preview(self, hook: Hook) -> Hook:
        """`(ctx, arguments) -> str`: what the reviewer sees. If it changes before the call, they are asked again."""
        return self._hook("preview", hook, 2)

    def reconcile(self, hook: Hook) -> Hook:
        """`(ctx, arguments) -> Happened(result) | NotHappened | None`: looks up whether a doubtful write happened."""
        return self._hook("reconcile", hook, 2)

    def check(self, hook: Hook) -> Hook:
        """`(ctx, arguments, result) -> None`: raises `ToolError` when a result that looks fine is wrong."""
        return self._hook("check", hook, 3)

    def undo(self, hook: Hook) -> Hook:
        """`(ctx, arguments, result) -> None`: reverses a write."""
        return self._hook("undo", hook, 3)

    def _hook(self, kind: str, hook: Hook, parameters: int) -> Hook:
        if kind in ("reconcile", "undo") and not self._writes:
            raise DefinitionError(f"Tool {self.name}: only a write can have a `{kind}` hook.")
        check_hook(f"Tool {self.name}: its `{kind}` hook", hook, *["ctx", "arguments", "result"][:parameters])
        self._hooks[kind] = hook
        return hook

    @property
    def _writes(self) -> bool:
        return self.effect in ("write", "irreversible")


AnyTool = Tool[..., Any]


def tool(
    *misuse: None, name: str | None = None, description: str | None = None, **options: Unpack[Options]
) -> Callable[[Callable[P, R]], Tool[P, R]]:
    """Make a function a tool. Its schema comes from the annotations, and its description from the docstring."""
    if misuse:
        raise DefinitionError('Write @tool(effect="read"), or "local", "write" or "irreversible".')

    def declare(function: Callable[P, R]) -> Tool[P, R]:
        called = name or function.__name__
        parameters = Signature(function, called)
        return Tool(function, called, description or parameters.description, parameters.schema, options, parameters)

    return declare


def check_hook(what: str, hook: Callable[..., Any], *parameters: str) -> None:
    if inspect.isgeneratorfunction(hook) or inspect.isasyncgenfunction(hook):
        raise DefinitionError(f"{what} must return its result. Calling a generator would run none of its code.")
    try:
        if parameters:
            inspect.signature(hook).bind(*parameters)
    except TypeError:
        raise DefinitionError(f"{what} must take ({', '.join(parameters)}).") from None
    except ValueError:  # Some built-in functions have no signature.
        return


def _check(name: str, schema: dict[str, Any], options: Options) -> None:
    def refuse(problem: str) -> DefinitionError:
        return DefinitionError(f"Tool {name}: {problem}.")

    if not wire.NAME.fullmatch(name):
        raise refuse("a name takes 1 to 128 letters, digits, hyphens and underscores")
    if unknown := sorted(set(options) - set(_OPTIONS)):
        raise DefinitionError(f"Tool {name}: there is no option `{unknown[0]}`. {suggest(unknown[0], _OPTIONS)}")
    if options.get("effect") not in get_args(EffectKind):
        raise refuse('`effect` must be "read", "local", "write" or "irreversible"')
    approval = options.get("approval", "auto")
    if not callable(approval) and approval not in get_args(Approval):
        raise refuse('`approval` must be "auto", "always", "never" or a function (ctx, arguments)')
    timeout = to_seconds(options.get("timeout", 60))
    if not isinstance(timeout, int | float) or not 0 < timeout <= 86_400:
        raise refuse("`timeout` must be more than 0 seconds and at most a day")
    if not isinstance(options.get("reviewers", ""), str):
        raise refuse("`reviewers` must be the name of one group")
    for text in ("summary", "risk"):
        if not isinstance(options.get(text, ""), str):
            raise refuse(f"`{text}` must be text")
    for flag in ("idempotent", "repeatable", "trusted", "outbound", "four_eyes"):
        if not isinstance(options.get(flag, False), bool):
            raise refuse(f"`{flag}` must be True or False")
    secrets = options.get("secrets", ())
    if isinstance(secrets, str) or not all(SECRET_NAME.fullmatch(str(secret)) for secret in secrets):
        raise refuse('`secrets` must be a list of names, such as ["STRIPE_KEY"]')
    if not RATE.fullmatch(str(options.get("rate_limit", "1/s"))):
        raise refuse('`rate_limit` must be like "10/second", or "/minute", "/hour" or "/day"')
    if schema.get("type") != "object":
        raise refuse('its schema must have the type "object"')
    try:
        named = [part[1] for part in string.Formatter().parse(options.get("summary", "")) if part[1] is not None]
    except ValueError as error:
        raise refuse(f"`summary` is not a format string ({error})") from error
    for field in named:
        if re.split(r"[.\[]", field)[0] not in schema.get("properties", {}):
            raise refuse(f"`summary` names {{{field}}}, which is not one of its arguments")
