import functools
from functools import partial, update_wrapper

import pytest

from stead import MCP, Context, SteadError, ToolError, tool
from stead.testing import make_context
from stead.tools.bound_tool import BoundTool


def stock(shop: "OnlyForTypeCheckers", sku: str) -> "OnlyForTypeCheckers":  # noqa: F821
    """Count the stock."""
    return f"{shop} {sku}"


def passing_on(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


@functools.wraps(stock)
def closure(sku):
    return stock("north", sku)


class Shop:
    """Count the stock."""

    def __call__(self, ctx: Context, sku: "str"):
        return stock("north", sku)

    @passing_on
    def count(self, shop: str, sku: str):
        """Count the stock."""
        return stock(shop, sku)

    north = functools.partialmethod(count, shop="north")


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (partial(stock, shop="north"), "stock"),
        (partial(stock, "north"), "stock"),
        (update_wrapper(partial(stock, shop="north"), stock), "stock"),
        (passing_on(update_wrapper(partial(stock, "north"), stock)), "stock"),
        (functools.cache(update_wrapper(partial(stock, shop="north"), stock)), "stock"),
        (closure, "stock"),
        (Shop(), "Shop"),
        (partial(Shop().count, "north"), "count"),
        (Shop().north, "count"),
        (tool(effect="read", name="other")(partial(stock, "north")), "other"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_what_the_author_bound_stays_bound(function, name):
    declared = tool(effect="read")(function)
    bound = BoundTool(declared)

    assert (declared.name, declared.description) == (name, "Count the stock.")
    assert bound.call(make_context(), bound.parse({"sku": "K-4"})) == "north K-4"
    with pytest.raises(ToolError, match="shop"):
        bound.parse({"sku": "K-4", "shop": "south"})


class Streaming:
    def __call__(self, sku: str):
        yield sku


@pytest.mark.parametrize(
    ("function", "advice"),
    [
        (Shop, "Write a function"),
        (max, "Write a function"),
        ("stock", "Write a function"),
        (lambda: 1, "Give it a `name`"),
        (Shop.count, "an object's method"),
        (Streaming(), "must return its result"),
    ],
)
def test_a_callable_that_cannot_be_a_tool_gets_advice(function, advice):
    with pytest.raises(SteadError, match=advice):
        tool(effect="read")(function)


@pytest.mark.parametrize(
    ("parameters", "rest"),
    [
        (
            "Args:\n    sku: As on\n        the label.",
            "Returns:\n    Whole boxes.\n\nNote:\n    A day old.\n\nAsk first.",
        ),
        ("Parameters\n----------\nsku : str\n    As on\n    the label.", "Returns\n-------\nint\n\nNotes\n-----\nOld."),
        (":param sku: As on\n    the label.\n:type sku: str", ":returns: Whole boxes.\n\n.. note:: A day old."),
        ("@param sku: As on\n    the label.", "@return: Whole boxes."),
    ],
)
def test_the_model_sees_every_section_of_a_docstring(parameters, rest):
    def count(sku: str): ...

    count.__doc__ = f"Count the stock.\n\nIt is slow.\n\n{parameters}\n\n{rest}"
    declared = tool(effect="read")(count)

    assert declared.description == f"Count the stock.\n\nIt is slow.\n\n{rest}"
    assert declared.input_schema["properties"]["sku"]["description"] == "As on\nthe label."


def test_secrets_may_be_a_generator():
    assert BoundTool(tool(effect="read", secrets=(name for name in ["KEY"]))(closure)).secrets == ("KEY",)
    server = MCP(command=["server"], options={"*": {"secrets": (name for name in ["KEY"])}})
    assert server._options["*"]["secrets"] == ["KEY"]
