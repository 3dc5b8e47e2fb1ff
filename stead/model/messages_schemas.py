"""Which schemas of an answer the Messages API can enforce."""

from typing import Any

import anthropic


def enforceable(schema: dict[str, Any]) -> dict[str, Any] | None:
    """The schema as the API can enforce it, or None where that would change its meaning or be refused."""
    nodes = _nodes(schema)
    free_form = any(node.get("type") == "object" and not node.get("properties") for node in nodes)
    optional = sum(len(node.get("properties", ())) - len(node.get("required", ())) for node in nodes)
    unions = sum("anyOf" in node or "oneOf" in node for node in nodes)
    if free_form or optional > 24 or unions > 16 or any("prefixItems" in node for node in nodes) or _recursive(schema):
        return None
    try:
        return anthropic.transform_schema(schema)
    except (ValueError, AssertionError):
        return None


def _nodes(schema: Any) -> list[dict[str, Any]]:
    if not isinstance(schema, dict):
        return []
    children = [schema.get("items"), schema.get("additionalProperties")]
    for key in ("properties", "$defs"):
        children += schema.get(key, {}).values()
    for key in ("anyOf", "oneOf", "allOf", "prefixItems"):
        children += schema.get(key, [])
    return [schema, *(node for child in children for node in _nodes(child))]


def _recursive(schema: dict[str, Any]) -> bool:
    uses = {
        name: {node["$ref"].rpartition("/")[2] for node in _nodes(definition) if "$ref" in node}
        for name, definition in schema.get("$defs", {}).items()
    }
    while leaves := [name for name, used in uses.items() if not used & uses.keys()]:
        for name in leaves:
            del uses[name]
    return bool(uses)
