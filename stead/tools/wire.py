"""A tool as the models' APIs take it. Arguments are still checked against the original schema."""

import re
from typing import Any

from stead.core.messages import ToolDefinition
from stead.core.text import digest, dumps
from stead.tools.dialects import modernized

NAME = re.compile(r"[a-zA-Z0-9_-]{1,128}")

_UNIONS = ("oneOf", "anyOf", "allOf")
_NOT_AT_THE_ROOT = (*_UNIONS, "$ref", "not", "enum")
_PROPERTY = re.compile(r"[a-zA-Z0-9_.-]{1,64}")


def name(original: str) -> str:
    """Make a name that the API accepts. A hash keeps `a.b` apart from `a/b` and `a_b`, whatever other tools exist."""
    if NAME.fullmatch(original):
        return original
    return f"{re.sub(r'[^a-zA-Z0-9_-]', '_', original)[:100]}_{digest(original)[:8]}"


def definition(tool: str, description: str, schema: dict[str, Any]) -> ToolDefinition:
    """Build a tool's definition for a request.

    The APIs refuse a union at a schema's root, so its fields are merged and the rule moves to the description.
    A property whose name they refuse, such as `$top`, gets an alias, and keeps its name as its title.
    """
    rule = {key: schema[key] for key in _NOT_AT_THE_ROOT if key in schema}
    if rule:
        description = f"{description}\n\nThe arguments must also satisfy: {dumps(rule)}"
    renames = aliases(schema)
    merged = {key: value for key, value in schema.items() if key not in rule}
    shown = modernized({**merged, "properties": _fields(schema, schema)}, renames)
    for original, alias in renames.items():
        shape = shown["properties"][alias]
        shown["properties"][alias] = {**(shape if isinstance(shape, dict) else {}), "title": original}
    return {"name": tool, "description": description, "input_schema": shown}


def aliases(schema: dict[str, Any]) -> dict[str, str]:
    """The name that the model is shown for each argument whose own the APIs refuse."""
    names = _fields(schema, schema)
    taken = set(names)
    found = {}
    for original in names:
        if _PROPERTY.fullmatch(original):
            continue
        alias, hashed = _possible_aliases(original)
        if alias in taken or not _PROPERTY.fullmatch(alias) or not alias.strip("_"):
            alias = hashed
        taken.add(alias)
        found[original] = alias
    return found


def _possible_aliases(original: str) -> tuple[str, str]:
    plain = re.sub(r"[^a-zA-Z0-9_.-]", "_", original)
    return plain, f"{plain[:55]}_{digest(original)[:8]}"


def without_aliases(shown: dict[str, Any]) -> dict[str, Any]:
    """A schema that the model was shown, with its arguments under their own names again."""
    originals = {}
    for alias, shape in shown.get("properties", {}).items():
        title = shape.get("title") if isinstance(shape, dict) else None
        if isinstance(title, str) and alias in _possible_aliases(title):
            originals[alias] = title
    return modernized(shown, originals)


def _fields(schema: Any, root: dict[str, Any], depth: int = 0) -> dict[str, Any]:
    """Collect a schema's properties, with those of its unions' branches and of what it refers to."""
    if not isinstance(schema, dict) or depth > 5:
        return {}
    _, *path = str(schema.get("$ref", "")).split("/")
    branches = [branch for key in _UNIONS if isinstance(schema.get(key), list) for branch in schema[key]]
    if len(path) == 2 and isinstance(root.get(path[0]), dict):
        branches.append(root[path[0]].get(path[1]))
    fields: dict[str, Any] = {}
    for branch in branches:
        for field, shape in _fields(branch, root, depth + 1).items():
            if field in fields and fields[field] != shape:
                fields[field] = {"anyOf": [fields[field], shape]}
            else:
                fields[field] = shape
    own = schema.get("properties")
    if isinstance(own, dict):
        fields.update(own)
    return fields
