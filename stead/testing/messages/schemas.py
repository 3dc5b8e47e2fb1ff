"""The part of JSON Schema that strict tools and structured output accept."""

import re
from typing import Any

from stead.testing.errors import Json, Refused, check_fields
from stead.testing.json_schema import subschemas, types_of
from stead.testing.messages.traits import Traits

MAX_STRICT_TOOLS = 20
MAX_OPTIONAL = 24
MAX_UNIONS = 16

_REJECTED = {
    *("oneOf", "not"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength"),
    *("maxItems", "uniqueItems", "contains", "minContains", "maxContains"),
}
_STANDARD = {
    *("type", "enum", "const", "anyOf", "allOf", "format", "pattern", "if", "then", "else"),
    *("properties", "required", "additionalProperties", "patternProperties", "propertyNames"),
    *("minProperties", "maxProperties", "dependentRequired", "dependentSchemas", "unevaluatedProperties"),
    *("items", "prefixItems", "minItems", "unevaluatedItems"),
    *("$ref", "$defs", "definitions", "$schema", "$id", "$anchor", "$comment"),
    *("title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly"),
    *("contentEncoding", "contentMediaType", "contentSchema"),
}
_LOOKAROUND = re.compile(r"(?<!\\)\(\?<?[=!]")


def check_strict(body: Json, traits: Traits) -> None:
    tools = enumerate(body.get("tools") or [])
    schemas = {f"tools.{index}.custom": tool.get("input_schema", {}) for index, tool in tools if tool.get("strict")}
    if len(schemas) > MAX_STRICT_TOOLS:
        raise Refused(f"Too many strict tools ({len(schemas)}). The maximum is {MAX_STRICT_TOOLS}.")
    if output := (body.get("output_config") or {}).get("format"):
        check_fields(output, "output_config.format.", {"type", "schema"}, set())
        schemas["output_config.format.schema"] = output["schema"]
    optional = unions = 0
    for path, schema in schemas.items():
        for node in subschemas(schema):
            _check_node(node, path, traits)
            optional += len(node.get("properties", {}).keys() - set(node.get("required", ())))
            if "anyOf" in node or isinstance(node.get("type"), list):
                unions += 1
        _check_references(schema, schema, path, ("#",), set())
    if optional > MAX_OPTIONAL:
        raise Refused(f"Schemas contain too many optional parameters ({optional}). The maximum is {MAX_OPTIONAL}.")
    if unions > MAX_UNIONS:
        raise Refused(f"Schemas contain too many parameters with union types ({unions}). The maximum is {MAX_UNIONS}.")


def _check_node(node: Json, path: str, traits: Traits) -> None:
    unsupported = node.keys() & _REJECTED if traits.takes_unknown_keywords else node.keys() - _STANDARD
    if unsupported:
        raise Refused(f"{path}: schema keywords are not supported: {', '.join(sorted(unsupported))}")
    if ("object" in types_of(node) or "properties" in node) and node.get("additionalProperties") is not False:
        raise Refused(f"{path}: For 'object' type, 'additionalProperties' must be explicitly set to false")
    if node.get("minItems", 0) not in (0, 1):
        raise Refused(f"{path}: For 'array' type, 'minItems' values other than 0 or 1 are not supported")
    if _LOOKAROUND.search(node.get("pattern", "")):
        raise Refused(f"{path}: lookaround is not supported in 'pattern'")


def _check_references(schema: object, root: Json, path: str, trail: tuple[str, ...], cleared: set[str]) -> None:
    for node in subschemas(schema, ("properties",)):
        reference = node.get("$ref")
        if reference is None or reference in cleared:
            continue
        if reference in trail:
            raise Refused(f"{path}: recursive schemas are not supported: {reference}")
        if not reference.startswith("#/"):
            raise Refused(f"{path}: external $ref is not supported: {reference}")
        target: Any = root
        for step in reference.split("/")[1:]:
            key = int(step) if isinstance(target, list) else step.replace("~1", "/").replace("~0", "~")
            try:
                target = target[key]
            except LookupError:
                raise Refused(f"{path}: $ref points to nothing: {reference}") from None
        _check_references(target, root, path, (*trail, reference), cleared)
        cleared.add(reference)
