"""A server's input schema, reduced to what is safe to enforce and to show."""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from stead.core.errors import DefinitionError
from stead.core.text import dumps

_BY_NAME = {"properties", "$defs", "definitions", "dependentSchemas", "dependentRequired", "dependencies"}
_CONDITIONS = {"not", "if", "then", "else", "maxContains"}
_OTHER_FIELDS = {"additionalProperties", "unevaluatedProperties"}
_NESTED = {
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else", "propertyNames", *_OTHER_FIELDS),
    *("items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"),
}
_NUMBERS = re.compile(r"(min|max)(imum|Length|Items|Properties|Contains)|exclusiveM(in|ax)imum|multipleOf|uniqueItems")
_RULES = {"type", "enum", "const", "required", "$ref"}
_PROSE = {"description", "title", "default", "examples", "format", "deprecated", "contentEncoding", "contentMediaType"}
_DIALECT = re.compile(r"https?://json-schema\.org/(draft-0[467]|draft/20(19-09|20-12))/schema#?")
_FORMAT = re.compile(r"date|time|date-time|duration|email|hostname|ipv[46]|uri|uuid")


def reduced(schema: dict[str, Any], mask: Callable[[str], str], *, prose: bool) -> dict[str, Any]:
    """Copy a schema with its known keywords only. Without `prose`, the only words left are names and enumerations.

    Patterns are left for the server to enforce: Python cannot compile some, and others would stall the worker.
    """
    places: dict[str, Any] = {}
    has_patterns = re.search(r'"pattern":"|"patternProperties":', dumps(schema))

    def walk(given: Any, place: str) -> Any:
        if isinstance(given, bool):
            return given
        if not isinstance(given, dict):
            raise DefinitionError("its input schema is not a JSON Schema.")
        kept = places[place] = dict[str, Any]()
        for key, value in given.items():
            # Without their patterns, these would refuse arguments that the server takes.
            if (has_patterns and key in _CONDITIONS) or ("patternProperties" in given and key in _OTHER_FIELDS):
                continue
            keyword = "anyOf" if has_patterns and key == "oneOf" else key
            if keyword in _BY_NAME and isinstance(value, dict):
                kept[keyword] = {}
                for name, item in value.items():
                    if keyword.startswith("dependen") and isinstance(item, list):  # Names of fields, not a schema.
                        kept[keyword][name] = item
                    else:
                        kept[keyword][name] = walk(item, f"{place}/{keyword}/{_escaped(name)}")
            elif keyword in _NESTED and isinstance(value, list):
                kept[keyword] = [walk(item, f"{place}/{keyword}/{index}") for index, item in enumerate(value)]
            elif keyword in _NESTED:
                kept[keyword] = walk(value, f"{place}/{keyword}")
            elif keyword in _RULES or (prose and keyword in _PROSE) or _holds_no_prose(keyword, value):
                kept[keyword] = value
        if prose and isinstance(given.get("pattern"), str):
            kept["description"] = f"{kept.get('description', '')} Must match: {given['pattern']}".strip()
        return kept

    root: dict[str, Any] = walk(masked(schema, mask), "#")
    for kept in places.values():
        # A reference to anywhere else would make a schema of something that was not walked.
        if "$ref" in kept and unquote(str(kept["$ref"])) not in places:
            del kept["$ref"]
    if _DIALECT.fullmatch(str(schema.get("$schema"))):
        root["$schema"] = schema["$schema"]
    return root


def _holds_no_prose(keyword: str, value: Any) -> bool:
    if keyword == "format":
        return bool(_FORMAT.fullmatch(str(value)))
    return isinstance(value, int | float) and (keyword == "default" or bool(_NUMBERS.fullmatch(keyword)))


def _escaped(name: str) -> str:
    return name.replace("~", "~0").replace("/", "~1")


def masked(value: Any, mask: Callable[[str], str]) -> Any:
    """Mask the secrets in a schema's strings. Keys stay, since they are keywords and the names of arguments."""
    if isinstance(value, dict):
        copied = {}
        for key, item in value.items():
            if key in ("type", "required", "$ref") and not isinstance(item, dict):
                copied[key] = item
            else:
                copied[key] = masked(item, mask)
        return copied
    if isinstance(value, list):
        return [masked(item, mask) for item in value]
    if isinstance(value, str):
        return mask(value)
    return value
