"""Rebuilds the types of a `@tool`'s parameters from its JSON Schema, for the API, which never imports a tool.

JSON Schema leaves an amount in a string, a date or a UUID unchecked. Pydantic judges them here as the tool's own types
will. Whatever the schema does not tell is accepted, and left to the worker.
"""

import ipaddress
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

from pydantic import IPvAnyAddress, IPvAnyInterface, IPvAnyNetwork
from pydantic_core import CoreSchema, SchemaValidator, core_schema

Schema = Mapping[str, Any]

AMOUNT = r"^-?[0-9]+(\.[0-9]+)?$"
UNSIGNED_AMOUNT = r"^[0-9]+(\.[0-9]+)?$"
CONSTRAINTS = "x-constraints"
"""The keyword for a type's constraints that JSON Schema has no words for, under pydantic's names."""
OWN_VALIDATOR = "x-own-validator"
"""The keyword for a part that the tool's own code reads first, so that its schema does not say what is accepted."""

_NUMERIC = {
    "minimum": "ge",
    "exclusiveMinimum": "gt",
    "maximum": "le",
    "exclusiveMaximum": "lt",
    "multipleOf": "multiple_of",
}
_EXACT_IN_A_FLOAT = 10**15
_FORMATS: dict[str, dict[str, Any]] = {
    "date": {"type": "date"},
    "date-time": {"type": "datetime"},
    "time": {"type": "time"},
    "duration": {"type": "timedelta"},
    "uri": {"type": "url"},
    "uuid": {"type": "uuid"},
    **{f"uuid{version}": {"type": "uuid", "version": version} for version in (1, 3, 4, 5, 6, 7, 8)},
}
_ADDRESS_FORMATS: dict[str, Callable[[Any], Any]] = {
    "ipv4": ipaddress.IPv4Address,
    "ipv6": ipaddress.IPv6Address,
    "ipv4network": ipaddress.IPv4Network,
    "ipv6network": ipaddress.IPv6Network,
    "ipv4interface": ipaddress.IPv4Interface,
    "ipv6interface": ipaddress.IPv6Interface,
    "ipvanyaddress": IPvAnyAddress,  # type: ignore[dict-item]
    "ipvanynetwork": IPvAnyNetwork,  # type: ignore[dict-item]
    "ipvanyinterface": IPvAnyInterface,  # type: ignore[dict-item]
}


def is_from_signature(schema: Schema) -> bool:
    """Whether `@tool` made this schema. A tool from a schema, MCP's included, takes any string for a `format`.

    Stored reviews have no mark for it but the order of keys: `Tool.from_schema` puts `type` first, and pydantic last.
    """
    return next(iter(schema), "type") != "type" and "title" not in schema


def validator(schema: Schema) -> SchemaValidator:
    """Build a validator from a tool's schema. Raises `SchemaError` if its types cannot be rebuilt."""
    definitions: list[Any] = [
        {**_rebuild(definition), "ref": f"#/$defs/{name}"} for name, definition in schema.get("$defs", {}).items()
    ]
    return SchemaValidator(core_schema.definitions_schema(_rebuild(schema), definitions))


def _rebuild(schema: Schema | bool) -> CoreSchema:
    if isinstance(schema, bool) or schema.get(OWN_VALIDATOR):
        return core_schema.any_schema()
    if "$ref" in schema:
        return core_schema.definition_reference_schema(schema["$ref"])
    if branches := schema.get("anyOf") or schema.get("oneOf"):
        return _union(branches)
    if "const" in schema or "enum" in schema:
        return _choice(schema.get("enum") or [schema["const"]])
    match schema.get("type"):
        case "object":
            return _object(schema)
        case "array":
            return _array(schema)
        case "string":
            return _string(schema)
        case "number":
            return core_schema.float_schema(**_limits(schema, float))
        case "integer":
            return core_schema.int_schema(**_limits(schema, Decimal))
        case "boolean":
            return core_schema.bool_schema()
        case "null":
            return core_schema.none_schema()
    return core_schema.any_schema()


def _union(branches: list[Schema]) -> CoreSchema:
    """Rebuild a union. A `Decimal` is two branches: a number that has the bounds, and a string with only a pattern."""
    has_amount = any(map(_is_amount, branches)) and any(branch.get("type") == "number" for branch in branches)
    choices: list[CoreSchema] = []
    for branch in branches:
        if has_amount and branch.get("type") == "number" and not branch.get(OWN_VALIDATOR):
            choices.append(core_schema.decimal_schema(**_limits(branch, Decimal), **branch.get(CONSTRAINTS, {})))
        elif branch.get("type") != "null" and not (has_amount and _is_amount(branch)):
            choices.append(_rebuild(branch))
    labelled = [(choice, f"(as type {number})") for number, choice in enumerate(choices, start=1)]
    return core_schema.nullable_schema(core_schema.union_schema([*labelled]))


def _is_amount(schema: Schema) -> bool:
    return schema.get("pattern") in (AMOUNT, UNSIGNED_AMOUNT)


def _limits(schema: Schema, kind: Callable[[str], Any]) -> dict[str, Any]:
    """Return a number's limits under pydantic's names, without any that the schema's floats may have rounded."""
    given = {name: schema[keyword] for keyword, name in _NUMERIC.items() if keyword in schema}
    return {name: kind(str(limit)) for name, limit in given.items() if abs(limit) < _EXACT_IN_A_FLOAT}


def _choice(values: list[Any]) -> CoreSchema:
    if all(isinstance(value, str) for value in values):
        return core_schema.literal_schema(values)
    return core_schema.any_schema()


def _object(schema: Schema) -> CoreSchema:
    if "properties" not in schema:
        keys = {"type": "string", **schema.get("propertyNames", {})}
        return core_schema.dict_schema(_rebuild(keys), _rebuild(schema.get("additionalProperties", True)))
    fields = {
        name: core_schema.typed_dict_field(_rebuild(field), required=name in schema.get("required", ()))
        for name, field in schema["properties"].items()
    }
    return core_schema.typed_dict_schema(fields)


def _array(schema: Schema) -> CoreSchema:
    if "prefixItems" in schema:
        leading = [_rebuild(item) for item in schema["prefixItems"][: schema.get("minItems", 0)]]
        return core_schema.tuple_schema([*leading, core_schema.any_schema()], variadic_item_index=len(leading))
    return core_schema.list_schema(_rebuild(schema.get("items", True)), fail_fast=True)


def _string(schema: Schema) -> CoreSchema:
    name = schema.get("format", "")
    if name in _FORMATS:
        rebuilt: Any = {**_FORMATS[name], **schema.get(CONSTRAINTS, {})}
        return rebuilt  # type: ignore[no-any-return]
    if name in _ADDRESS_FORMATS:
        return core_schema.no_info_after_validator_function(_ADDRESS_FORMATS[name], core_schema.str_schema())
    return core_schema.str_schema()
