"""Schemas as OpenAI's formats take them: a tool's, and an answer's in strict mode."""

from typing import Any

_MAX_DEPTH = 10
_MAX_PROPERTIES = 5000
_MAX_ENUM_VALUES = 1000
_KEPT = ("type", "enum", "const", "title", "description")
_UNSUPPORTED = ("allOf", "not", "if", "prefixItems", "patternProperties")
_SCHEMAS_BY_NAME = ("properties", "patternProperties", "$defs", "definitions")
_SCHEMA_LISTS = ("anyOf", "oneOf", "allOf", "prefixItems")
_SCHEMAS = ("items", "additionalProperties")


def for_tool(schema: dict[str, Any]) -> dict[str, Any]:
    """A tool's schema without what OpenAI refuses though it is valid. Stead checks a call against the original."""
    root = {keyword: value for keyword, value in schema.items() if keyword not in ("enum", "not")}
    root.setdefault("properties", {})
    return dict(_with_items(root))


def _with_items(node: Any) -> Any:
    """Give every array an `items`, which a tuple's schema lacks."""
    if not isinstance(node, dict):
        return node
    copy = dict(node)
    for keyword, value in node.items():
        if keyword in _SCHEMAS_BY_NAME:
            copy[keyword] = {name: _with_items(each) for name, each in value.items()}
        elif keyword in _SCHEMA_LISTS:
            copy[keyword] = [_with_items(each) for each in value]
        elif keyword in _SCHEMAS:
            copy[keyword] = _with_items(value)
    if "array" in node.get("type", ()):
        copy.setdefault("items", {})
    return copy


def enforceable(schema: dict[str, Any]) -> dict[str, Any] | None:
    """The schema as strict mode takes it, or None where that would change its meaning or be refused.

    Every property becomes required. Bounds and patterns are left to Stead's own check of the answer.
    """
    if schema.get("type") != "object":
        return None
    rewriter = _Rewriter()
    try:
        strict = rewriter.strict(schema, 0)
        if "$defs" in schema:
            strict["$defs"] = {name: rewriter.strict(each, 0) for name, each in schema["$defs"].items()}
    except _NotEnforceable:
        return None
    if rewriter.properties > _MAX_PROPERTIES or rewriter.enum_values > _MAX_ENUM_VALUES:
        return None
    return strict


class _NotEnforceable(Exception):
    pass


class _Rewriter:
    def __init__(self) -> None:
        self.properties = 0
        self.enum_values = 0

    def strict(self, node: Any, depth: int) -> dict[str, Any]:
        if not isinstance(node, dict) or any(keyword in node for keyword in _UNSUPPORTED):
            raise _NotEnforceable
        if "$ref" in node:
            return {"$ref": node["$ref"]}  # Strict mode allows nothing beside a reference.
        strict = {keyword: node[keyword] for keyword in _KEPT if keyword in node}
        self.enum_values += len(node.get("enum", ()))
        if choices := node.get("anyOf") or node.get("oneOf"):
            return {**strict, "anyOf": [self.strict(choice, depth) for choice in choices]}
        if "type" not in node:
            raise _NotEnforceable
        if "array" in node["type"]:
            strict["items"] = self.strict(node.get("items"), depth)
        if "object" in node["type"]:
            if not node.get("properties") or depth >= _MAX_DEPTH:
                raise _NotEnforceable
            self.properties += len(node["properties"])
            strict["properties"] = {name: self.strict(each, depth + 1) for name, each in node["properties"].items()}
            strict["required"] = list(node["properties"])
            strict["additionalProperties"] = False
        return strict
