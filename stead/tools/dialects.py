"""Rewrites a JSON Schema of any draft as one of 2020-12, which every model's API takes."""

from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, unquote

_BY_NAME = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies")
_NESTED = (
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "propertyNames", "contains"),
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "additionalProperties", "unevaluatedProperties"),
)
_TUPLE_KEYWORDS = {"items": "prefixItems", "additionalItems": "items"}
_EXCLUSIVE = {"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"}


def modernized(schema: dict[str, Any], renames: Mapping[str, str] | None = None) -> dict[str, Any]:
    """Copy a schema as 2020-12 writes it. `renames` gives new names to properties of its root."""
    rewriter = _Rewriter(renames or {})
    root: dict[str, Any] = rewriter.copy(schema, "#", "#")
    for node in rewriter.references:
        old = unquote(node["$ref"])
        if rewriter.places.get(old, old) != old:
            node["$ref"] = quote(rewriter.places[old], safe="#/$")
    return root


class _Rewriter:
    def __init__(self, renames: Mapping[str, str]) -> None:
        self._renames = renames
        self.places: dict[str, str] = {}
        """Where each subschema has gone, by where it was."""
        self.references: list[dict[str, Any]] = []

    def copy(self, schema: Any, old: str, new: str) -> Any:
        self.places[old] = new
        if isinstance(schema, list):
            return [self.copy(item, f"{old}/{index}", f"{new}/{index}") for index, item in enumerate(schema)]
        if not isinstance(schema, dict):
            return schema
        moved = _TUPLE_KEYWORDS if isinstance(schema.get("items"), list) else {}
        node: dict[str, Any] = {}
        for keyword, value in schema.items():
            name = moved.get(keyword) or str(keyword)
            if keyword in _BY_NAME and isinstance(value, dict):
                node[name] = self._copy_named(value, f"{old}/{keyword}", f"{new}/{name}")
            elif keyword in _NESTED:
                node[name] = self.copy(value, f"{old}/{keyword}", f"{new}/{name}")
            elif keyword != "$schema":
                node[name] = value
        _update_keywords(node)
        if old == "#" and isinstance(node.get("required"), list) and self._renames:
            node["required"] = [self._renames.get(name, name) for name in node["required"]]
        if isinstance(node.get("$ref"), str):
            self.references.append(node)
        return node

    def _copy_named(self, schemas: dict[str, Any], old: str, new: str) -> dict[str, Any]:
        renames = self._renames if old == "#/properties" else {}
        copied = {}
        for key, schema in schemas.items():
            name = renames.get(key, key)
            copied[name] = self.copy(schema, f"{old}/{_escaped(key)}", f"{new}/{_escaped(name)}")
        return copied


def _update_keywords(node: dict[str, Any]) -> None:
    for exclusive, inclusive in _EXCLUSIVE.items():
        if isinstance(node.get(exclusive), bool) and node.pop(exclusive) and inclusive in node:
            node[exclusive] = node.pop(inclusive)
    if node.get("prefixItems") == []:
        del node["prefixItems"]
    if str(node.get("$id")).startswith("#"):  # Draft 7's generators label every node so.
        del node["$id"]
    # OpenAI refuses an array whose `items` is not a schema object.
    if node.get("items") is False:
        node["maxItems"] = len(node.get("prefixItems") or ())
    kind = node.get("type")
    is_array = kind == "array" or (isinstance(kind, list) and "array" in kind)
    if isinstance(node.get("items"), bool) or (is_array and "items" not in node):
        node["items"] = {}


def _escaped(name: str) -> str:
    return str(name).replace("~", "~0").replace("/", "~1")
