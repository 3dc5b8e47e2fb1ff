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
    """Keeps known keywords only. Without `prose`, the only words left are field names and enumerations.

    Patterns are left for the server to enforce: Python cannot compile some, and others would stall the worker.
    """
    places: dict[str, Any] = {}
    loosened = re.search(r'"pattern":"|"patternProperties":', dumps(schema))

    def walk(given: Any, place: str) -> Any:
        if isinstance(given, bool):
            return given
        if not isinstance(given, dict):
            raise DefinitionError("its input schema is not a JSON Schema.")
        kept = places[place] = dict[str, Any]()
        for key, value in given.items():
            # Without their patterns, these would refuse arguments that the server takes.
            if (loosened and key in _CONDITIONS) or ("patternProperties" in given and key in _OTHER_FIELDS):
                continue
            word = "anyOf" if loosened and key == "oneOf" else key
            if word in _BY_NAME and isinstance(value, dict):
                kept[word] = {
                    name: item
                    if word.startswith("dependen") and isinstance(item, list)
                    else walk(item, f"{place}/{word}/{_escaped(name)}")
                    for name, item in value.items()
                }
            elif word in _NESTED and isinstance(value, list):
                kept[word] = [walk(item, f"{place}/{word}/{index}") for index, item in enumerate(value)]
            elif word in _NESTED:
                kept[word] = walk(value, f"{place}/{word}")
            elif word in _RULES or (prose and word in _PROSE) or _wordless(word, value):
                kept[word] = value
        if prose and isinstance(given.get("pattern"), str):
            kept["description"] = f"{kept.get('description', '')} Must match: {given['pattern']}".strip()
        return kept

    root: dict[str, Any] = walk(_masked(schema, mask), "#")
    for kept in places.values():
        # A reference to anywhere else would make a schema of something that was not walked.
        if "$ref" in kept and unquote(str(kept["$ref"])) not in places:
            del kept["$ref"]
    if _DIALECT.fullmatch(str(schema.get("$schema"))):
        root["$schema"] = schema["$schema"]
    return root


def _wordless(keyword: str, value: Any) -> bool:
    if keyword == "format":
        return bool(_FORMAT.fullmatch(str(value)))
    return isinstance(value, int | float) and (keyword == "default" or bool(_NUMBERS.fullmatch(keyword)))


def _escaped(name: str) -> str:
    return name.replace("~", "~0").replace("/", "~1")


def _masked(value: Any, mask: Callable[[str], str]) -> Any:
    """Keys stay, since they are keywords and the names that arguments go by."""
    if isinstance(value, dict):
        return {
            key: item if key in ("type", "required", "$ref") and not isinstance(item, dict) else _masked(item, mask)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [_masked(item, mask) for item in value]
    return mask(value) if isinstance(value, str) else value
