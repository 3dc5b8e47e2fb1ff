"""A tool as the Messages API takes it. Arguments are still checked against the original schema."""

import re
from typing import Any

from stead.core.messages import ToolDefinition
from stead.core.text import digest, dumps

NAME = re.compile(r"[a-zA-Z0-9_-]{1,128}")

_UNIONS = ("oneOf", "anyOf", "allOf")


def name(original: str) -> str:
    """Make a name that the API accepts. A hash keeps `a.b` apart from `a/b` and `a_b`, whatever other tools exist."""
    if NAME.fullmatch(original):
        return original
    return f"{re.sub(r'[^a-zA-Z0-9_-]', '_', original)[:100]}_{digest(original)[:8]}"


def definition(tool: str, description: str, schema: dict[str, Any]) -> ToolDefinition:
    """Build a tool's definition for a request.

    The API refuses a union at a schema's root, so its fields are merged and the rule moves to the description.
    """
    rule = {key: schema[key] for key in (*_UNIONS, "$ref") if key in schema}
    if rule:
        description = f"{description}\n\nThe arguments must also satisfy: {dumps(rule)}"
        schema = {
            **{key: value for key, value in schema.items() if key not in rule},
            "properties": _fields(schema, schema),
        }
    return {"name": tool, "description": description, "input_schema": schema}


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
