"""Looks through partials, methods, decorators and callable objects, for the parameters that are still open."""

import functools
import inspect
import types
import typing
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from inspect import Parameter
from typing import Any

_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


@dataclass(frozen=True)
class Inspected:
    name: str
    docstring: str
    parameters: list[Parameter]
    """Without those that the author has bound."""
    function: Callable[..., Any]
    """The function that declares them."""

    def hint(self, name: str) -> Any:
        """The annotation of a parameter, or of `return`; None without one. Raises `NameError`.

        Each is resolved by itself, since that of a bound parameter may name what only a type checker imports.
        """
        annotations = {each.name: each.annotation for each in self.parameters if each.annotation is not each.empty}
        annotations |= getattr(self.function, "__annotations__", {})
        if name not in annotations:
            return None
        holder = types.SimpleNamespace(__annotations__={name: annotations[name]})
        namespace = getattr(inspect.unwrap(self.function), "__globals__", {})
        generics = {each.__name__: each for each in getattr(self.function, "__type_params__", ())}
        return typing.get_type_hints(holder, namespace, generics, include_extras=True)[name]


def inspected(function: Callable[..., Any]) -> Inspected:
    """Describe a callable. Raises `TypeError` or `ValueError` for one whose parameters cannot be known."""
    if inspect.isclass(function) or not callable(function):
        raise TypeError("it is not a function")
    if isinstance(function, functools.partial):
        found = _bound(inspected(function.func), len(function.args), function.keywords)
    elif inspect.ismethod(function):
        found = _bound(inspected(function.__func__), 1, ())
    elif hasattr(function, "__wrapped__") and _passes_arguments_on(function):
        found = inspected(function.__wrapped__)
    elif inspect.isroutine(function) or hasattr(function, "__signature__"):
        parameters = inspect.signature(function, follow_wrapped=False).parameters
        found = Inspected(type(function).__name__, "", list(parameters.values()), function)
    else:
        found = inspected(function.__call__)  # type: ignore[operator]
        found = replace(found, name=type(function).__name__)
    name = getattr(function, "__name__", found.name)
    return replace(found, name=name, docstring=_own_docstring(function) or found.docstring)


def _bound(inner: Inspected, positional: int, keywords: Collection[str]) -> Inspected:
    taken = {each.name for each in inner.parameters[:positional] if each.kind in _POSITIONAL} | set(keywords)
    return replace(inner, parameters=[each for each in inner.parameters if each.name not in taken])


def _passes_arguments_on(wrapper: Callable[..., Any]) -> bool:
    """Whether a decorator's wrapper takes what the wrapped function takes. One that lists its parameters does not."""
    if "__signature__" in getattr(wrapper, "__dict__", ()):
        return False
    if not inspect.isfunction(wrapper):
        return True
    return any(each.kind in _VARIADIC for each in inspect.signature(wrapper, follow_wrapped=False).parameters.values())


def _own_docstring(function: Callable[..., Any]) -> str:
    if isinstance(function, functools.partial) and "__doc__" not in vars(function):
        return ""
    if not inspect.isroutine(function) and "__doc__" not in getattr(function, "__dict__", ()):
        call = type(function).__call__
        if inspect.isfunction(call) and call.__doc__:
            return ""
    return inspect.getdoc(function) or ""
