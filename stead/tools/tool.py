"""Declaring a tool."""

import functools
import inspect
import re
import string
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from typing import Annotated, Any, Generic, ParamSpec, Required, TypedDict, TypeVar, Unpack

from pydantic import BeforeValidator, Field, InstanceOf, SkipValidation

from stead.core.ask import Ask
from stead.core.budget import Duration, to_seconds
from stead.core.errors import DefinitionError
from stead.core.hints import suggest
from stead.core.options import Flag, must_be, option_problem, requiring
from stead.core.policy import ApprovalMode, EffectKind
from stead.core.schema import schema_problem
from stead.core.text import json_problem
from stead.core.vouching.rule import Declaration
from stead.tools import callables, wire
from stead.tools.context import Context
from stead.tools.dialects import modernized
from stead.tools.signature import Signature

P = ParamSpec("P")
R = TypeVar("R")
Hook = TypeVar("Hook", bound=Callable[..., Any])
Arguments = dict[str, Any]
Rule = Callable[[Context, Arguments], ApprovalMode | Ask | Awaitable[ApprovalMode | Ask]]

SECRET_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,127}")
RATE = re.compile(r"([1-9][0-9]*) ?/ ?(s|sec|second|m|min|minute|h|hour|d|day)")


def _timeout_seconds(timeout: Any) -> Any:
    seconds = to_seconds(timeout)
    if not isinstance(seconds, int | float):
        raise ValueError("A timeout is a number or a timedelta")
    return seconds + 0  # Python counts a bool as a number, and pydantic does not.


def _secret_names(secrets: Any) -> list[str]:
    """Turn any collection of names, such as a set, into a list."""
    if isinstance(secrets, str) or not isinstance(secrets, Iterable):
        raise ValueError("Secrets are a collection of names")
    return [str(secret) for secret in secrets]


_SecretNames = Annotated[
    Sequence[Annotated[str, requiring(SECRET_NAME.fullmatch)]],
    BeforeValidator(_secret_names),
    must_be('a list of names, such as ["STRIPE_KEY"]'),
]


def _name_list(names: Any) -> list[Any]:
    if not isinstance(names, list | tuple | set | frozenset):
        raise ValueError("Names come in a list")
    return list(names)


_Names = Annotated[Sequence[Annotated[str, Field(min_length=1)]], BeforeValidator(_name_list)]


class Options(TypedDict, total=False):
    effect: Required[Annotated[EffectKind, must_be('"read", "local", "write" or "irreversible"')]]
    approval: Annotated[
        ApprovalMode | InstanceOf[Ask] | Rule,
        must_be('"auto", "always", "never", an Ask or a function (ctx, arguments)'),
    ]
    reviewers: Annotated[str, must_be("the name of one group")]
    four_eyes: Flag
    idempotent: Flag
    repeatable: Flag
    trusted: Flag
    outbound: Flag
    targets: Annotated[_Names, must_be('a list of its arguments, such as ["to", "cc"]')]
    """The arguments that say whom or what a call acts on. If they are vouched for, taint does not make it ask."""
    trusted_fields: Annotated[_Names, must_be('a list of fields of its result, such as ["id", "messages.id"]')]
    private: Flag
    timeout: Annotated[
        Duration,
        Field(gt=0, le=86_400),
        BeforeValidator(_timeout_seconds),
        must_be("more than 0 seconds and at most a day"),
    ]
    summary: Annotated[str, must_be("text")]
    risk: Annotated[str, must_be("text")]
    version: SkipValidation[int | str]
    """Only its `str()` is used, so a float or a date will do too."""
    secrets: _SecretNames
    user_secrets: _SecretNames
    """Only the run's user's own. The tenant's and the environment's never stand in for them."""
    rate_limit: Annotated[
        str,
        requiring(RATE.fullmatch),
        BeforeValidator(lambda rate: str(rate)),
        must_be('like "10/second", or "/minute", "/hour" or "/day"'),
    ]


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
        if isinstance(options.get("secrets"), Iterator):  # Checking it would use it up.
            options = {**options, "secrets": list(options["secrets"])}
        if isinstance(options.get("user_secrets"), Iterator):
            options = {**options, "user_secrets": list(options["user_secrets"])}
        _check_declaration(name, input_schema, options)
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
        self.targets = tuple(options.get("targets", ()))
        self.trusted_fields = tuple(options.get("trusted_fields", ()))
        self.private = options.get("private", False)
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
        """Make a tool from a JSON Schema. `handler(ctx, arguments)` gets only arguments that satisfy it.

        A name that the Messages API refuses, such as `files.read`, is changed to one that it takes.
        """
        return Tool(handler, wire.name(name), description, {"type": "object", **_usable(name, input_schema)}, options)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"<Tool {self.name}>"

    def preview(self, hook: Hook) -> Hook:
        """`(ctx, arguments) -> str`: what the reviewer sees. If it changes before the call, they are asked again."""
        return self._add_hook("preview", hook, "ctx", "arguments")

    def reconcile(self, hook: Hook) -> Hook:
        """`(ctx, arguments) -> Happened(result) | NotHappened | None`: looks up whether a doubtful write happened.

        It is also how a call that returned `Pending(poll=...)` is polled.
        """
        return self._add_hook("reconcile", hook, "ctx", "arguments")

    def check(self, hook: Hook) -> Hook:
        """`(ctx, arguments, result) -> None`: raises `ToolError` when a result that looks fine is wrong."""
        return self._add_hook("check", hook, "ctx", "arguments", "result")

    def undo(self, hook: Hook) -> Hook:
        """`(ctx, arguments, result) -> None`: reverses a write."""
        return self._add_hook("undo", hook, "ctx", "arguments", "result")

    def _add_hook(self, kind: str, hook: Hook, *parameters: str) -> Hook:
        if kind == "undo" and not self._writes:
            raise DefinitionError(f"Tool {self.name}: only a write can have a `{kind}` hook.")
        check_hook(f"Tool {self.name}: its `{kind}` hook", hook, *parameters)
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
        try:
            found = callables.inspected(function._function if isinstance(function, Tool) else function)
        except (TypeError, ValueError, NameError) as error:
            raise DefinitionError(
                f"Tool {name or getattr(function, '__name__', type(function).__name__)}: its parameters cannot be read"
                f" ({error}). Write a function with annotated parameters that calls it."
            ) from error
        called = name or found.name
        if isinstance(function, Tool) and not name:
            called = function.name
        parameters = Signature(function, found, called)
        return Tool(function, called, description or parameters.description, parameters.schema, options, parameters)

    return declare


def check_hook(what: str, hook: Callable[..., Any], *parameters: str) -> None:
    """Raise `DefinitionError` for a generator function, or for one that cannot be called with these parameters."""
    bodies = (hook, type(hook).__call__)
    if any(inspect.isgeneratorfunction(body) or inspect.isasyncgenfunction(body) for body in bodies):
        raise DefinitionError(f"{what} must return its result. Calling a generator would run none of its code.")
    try:
        if parameters:
            inspect.signature(hook, follow_wrapped=not isinstance(hook, functools.partial)).bind(*parameters)
    except TypeError:
        raise DefinitionError(f"{what} must take ({', '.join(parameters)}).") from None
    except ValueError:  # Some built-in functions have no signature.
        return


def _usable(name: str, schema: dict[str, Any]) -> dict[str, Any]:
    """Return the schema to check arguments by. Raises `DefinitionError` unless the models' APIs can be given it too."""
    problem = schema_problem(schema)
    if problem is None and "$schema" not in schema:
        return schema
    if not json_problem(schema):
        modern = modernized(schema)
        modern_problem = schema_problem(modern)
        if modern_problem is None:
            # Many a schema is written in an older draft, and does not say so.
            return modern if problem else schema
        problem = problem or modern_problem
    raise DefinitionError(f"Tool {name}: `input_schema` is not a JSON Schema: {problem or json_problem(schema)}")


def _check_declaration(name: str, schema: dict[str, Any], options: Options) -> None:
    if not wire.NAME.fullmatch(name):
        raise DefinitionError(
            f"Tool {name}: a name takes 1 to 128 letters, digits, hyphens and underscores. Give it a `name`."
        )
    if unknown := sorted(set(options) - set(_OPTIONS)):
        raise DefinitionError(f"Tool {name}: there is no option `{unknown[0]}`. {suggest(unknown[0], _OPTIONS)}")
    # A missing `effect` gets the same message as a wrong one, which lists the choices.
    if problem := option_problem(Options, {"effect": None, **options}):
        raise DefinitionError(f"Tool {name}: {problem}.")
    ask = options.get("approval")
    if isinstance(ask, Ask) and ask.user and (options.get("reviewers") or options.get("four_eyes")):
        raise DefinitionError(
            f"Tool {name}: `Ask(user=True)` asks no staff, so it takes no `reviewers` or `four_eyes`."
        )
    if schema.get("type") != "object":
        raise DefinitionError(f'Tool {name}: its schema must have the type "object".')
    _check_summary(name, options.get("summary", ""), schema)
    _check_targets(name, options.get("targets", ()), schema)


def _check_targets(name: str, targets: Sequence[str], schema: dict[str, Any]) -> None:
    """Raise `DefinitionError` for a target that no call can have, since its real argument would go unchecked."""
    for target in Declaration(targets, schema).not_in_schema():
        hint = suggest(target, list(schema.get("properties", {})))
        raise DefinitionError(f"Tool {name}: `targets` names {target}, which is not one of its arguments. {hint}")


def _check_summary(name: str, summary: str, schema: dict[str, Any]) -> None:
    """Raise `DefinitionError` unless the summary is a format string that names only the tool's arguments."""
    try:
        fields = [field for _, field, _, _ in string.Formatter().parse(summary) if field is not None]
    except ValueError as error:
        raise DefinitionError(f"Tool {name}: `summary` is not a format string ({error}).") from error
    for field in fields:
        argument = re.split(r"[.\[]", field)[0]
        if argument not in schema.get("properties", {}):
            raise DefinitionError(f"Tool {name}: `summary` names {{{field}}}, which is not one of its arguments.")
