"""The public Python surface is what public.txt lists. After a deliberate change: python -m tests.test_public"""

import ast
import dataclasses
import importlib
import inspect
from datetime import timedelta
from decimal import Decimal
from pathlib import Path

from pydantic import BaseModel

from stead.testing.request import Result
from stead.testing.rig import Rig
from stead.tools.tool import Options

PINNED = Path(__file__).with_name("public.txt")
MODULES = ("stead", "stead.builtins", "stead.client", "stead.sandbox", "stead.testing")
HANDED_OUT = {"the `stead` fixture": Rig, "an item of Request.results": Result}
MADE_BY_STEAD = ("Tool", "Request", "Result", "Rig", "Run", "Review", "Event", "Delta", "Narration", "Reset")
"""Their constructors are not public."""


def default(value):
    plain = isinstance(value, str | int | float | Decimal | timedelta | tuple | list | None)
    return value if plain or value is inspect.Parameter.empty else ...


def signature(function):
    """Without annotations, whose spelling depends on the version of Python."""
    parameters = [
        each.replace(annotation=each.empty, default=default(each.default))
        for each in inspect.signature(function).parameters.values()
        if each.name not in ("self", "api", "misuse")
    ]
    return str(inspect.Signature(parameters)).replace("Ellipsis", "...")


def own(kind):
    return [base for base in kind.__mro__ if base.__module__.startswith("stead.")]


def members(kind):
    names = {name for base in own(kind) for name in vars(base)}
    names |= {field.name for field in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else set()
    names |= set(kind.model_fields) if issubclass(kind, BaseModel) else set()
    for node in (node for base in own(kind) for node in ast.walk(ast.parse(inspect.getsource(base)))):
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store) and ast.unparse(node.value) == "self":
            names.add(node.attr)
    return sorted(name for name in names if not name.startswith(("_", "model_config")))


def describe(label, thing):
    if not inspect.isclass(thing):
        yield label + signature(thing)
        return
    built = thing.__name__ not in MADE_BY_STEAD and not (issubclass(thing, Exception) or hasattr(thing, "_is_protocol"))
    yield label + (signature(thing) if built else "")
    fields = []
    for name in members(thing):
        if inspect.isroutine(member := getattr(thing, name, None)):
            yield f"    {'async ' * inspect.iscoroutinefunction(member)}.{name}{signature(member)}"
        else:
            fields.append(f".{name}")
    if fields:
        yield f"    {' '.join(fields)}"


def surface():
    found, first = [], {}
    for module in map(importlib.import_module, MODULES):
        for name in sorted(module.__all__):
            label, thing = f"{module.__name__}.{name}", getattr(module, name)
            is_new = first.setdefault(thing, label) == label
            found += describe(label, thing) if is_new else [f"{label} = {first[thing]}"]
    found.append(f"the options of a tool: {' '.join(Options.__annotations__)}")
    return found + [line for label, thing in HANDED_OUT.items() for line in describe(label, thing)]


def test_public_surface_changes_only_on_purpose():
    assert surface() == PINNED.read_text().splitlines(), __doc__


def test_manual_names_the_public_modules():
    manual = (PINNED.parents[1] / "docs" / "development.md").read_text()

    assert [module for module in MODULES if f"`{module}`" not in manual] == []


if __name__ == "__main__":
    PINNED.write_text("\n".join(surface()) + "\n")
