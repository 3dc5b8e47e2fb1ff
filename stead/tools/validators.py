"""Tells whether validating a pydantic model runs any of its author's code."""

from typing import Any

from pydantic import BaseModel

_LIBRARIES = ("pydantic", "pydantic_core", "builtins", "annotated_types")


def has_validators(model: type[BaseModel]) -> bool:
    """True for a model with a validator, a default factory or an initializer of its own, at any depth."""
    return _runs_code(model.__pydantic_core_schema__)


def _runs_code(schema: Any) -> bool:
    if isinstance(schema, list | tuple):
        return any(map(_runs_code, schema))
    if not isinstance(schema, dict):
        return False
    if schema.get("post_init") or schema.get("custom_init"):
        return True
    for name in ("function", "default_factory", "discriminator"):
        if callable(schema.get(name)) and not _is_from_a_library(schema[name]):
            return True
    return any(_runs_code(part) for name, part in schema.items() if name != "metadata" or _is_field(part))


def _is_field(part: Any) -> bool:
    """Tell a model's field called `metadata` from pydantic's own notes, which are kept under the same key."""
    return isinstance(part, dict) and "schema" in part


def _is_from_a_library(function: Any) -> bool:
    return (getattr(function, "__module__", None) or "").partition(".")[0] in _LIBRARIES
