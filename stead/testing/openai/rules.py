"""What both formats require of sampling, names, schemas and files."""

import re

from stead.testing.errors import Json, Refused
from stead.testing.json_schema import schema_problem, subschemas, types_of
from stead.testing.openai.errors import check_choice, check_length
from stead.testing.openai.traits import Traits

MAX_NAME = 64
MAX_OUTPUT_TOKENS = 128_000

_NAME = re.compile(r"[a-zA-Z0-9_-]+")
_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
_NOT_AT_THE_ROOT = {"oneOf", "anyOf", "allOf", "enum", "not"}
_NOT_STRICT = {
    *("oneOf", "allOf", "not", "if", "then", "else", "dependentRequired", "dependentSchemas"),
    *("patternProperties", "propertyNames", "minProperties", "maxProperties", "unevaluatedProperties"),
    *("uniqueItems", "contains", "minContains", "maxContains", "unevaluatedItems"),
}
_STRICT_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid")
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_DATA_URL = re.compile(r"data:([^;,]+);base64,")


def unsupported(name: str, advice: str = "") -> Refused:
    message = f"Unsupported parameter: '{name}' is not supported with this model. {advice}"
    return Refused(message.strip(), code="unsupported_parameter")


def check_sampling(body: Json, effort: str | None, effort_path: str) -> None:
    traits = Traits(body["model"])
    if effort is not None:
        check_choice(effort, effort_path, _EFFORTS)
        if not traits.takes_effort:
            raise unsupported(effort_path)
    is_reasoning = traits.reasons and (effort or traits.default_effort) != "none"
    for name, maximum in (("temperature", 2), ("top_p", 1)):
        value = body.get(name)
        if value is None:
            continue
        if not 0 <= value <= maximum:
            raise Refused(f"Invalid '{name}': expected a value from 0 to {maximum}, but got {value} instead.")
        if is_reasoning and value != 1:
            raise unsupported(name)


def check_output_limit(body: Json, name: str, minimum: int) -> None:
    limit = body.get(name)
    if limit is not None and not (isinstance(limit, int) and minimum <= limit <= MAX_OUTPUT_TOKENS):
        raise Refused(f"Invalid '{name}': expected an integer from {minimum} to {MAX_OUTPUT_TOKENS}, but got {limit}.")


def check_name(name: str, path: str) -> None:
    check_length(name, path, MAX_NAME)
    if not _NAME.fullmatch(name):
        raise Refused(
            f"Invalid '{path}': string does not match pattern. Expected a string that matches '^{_NAME.pattern}$'.",
            code="invalid_value",
        )


def check_function(function: Json, path: str) -> None:
    check_name(function["name"], f"{path}name")
    if problem := _problem(function.get("parameters") or {}, strict=bool(function.get("strict"))):
        message = f"Invalid schema for function {function['name']!r}: {problem}"
        raise Refused(message, code="invalid_function_parameters")


def check_output_schema(output: Json, path: str) -> None:
    check_name(output["name"], f"{path}name")
    if problem := _problem(output.get("schema") or {}, strict=bool(output.get("strict"))):
        raise Refused(f"Invalid schema for response_format {output['name']!r}: {problem}", code="invalid_json_schema")


def _problem(schema: Json, *, strict: bool) -> str | None:
    if not schema:
        return None
    if problem := schema_problem(schema):
        return problem
    if schema.get("type") != "object" or schema.keys() & _NOT_AT_THE_ROOT:
        return "schema must have type 'object' and not have 'oneOf'/'anyOf'/'allOf'/'enum'/'not' at the top level."
    for node in subschemas(schema):
        if "array" in types_of(node) and "items" not in node:
            return "array schema missing items."
        if strict and (problem := _strict_problem(node)):
            return problem
    return None


def _strict_problem(node: Json) -> str | None:
    if keywords := node.keys() & _NOT_STRICT:
        return f"{min(keywords)!r} is not permitted."
    if "$ref" in node and (siblings := node.keys() - {"$ref", "$defs"}):
        return f"$ref cannot have keywords {sorted(siblings)}."
    if not node.keys() & {"type", "$ref", "anyOf", "enum", "const"}:
        return "schema must have a 'type' key."
    if "format" in node and node["format"] not in _STRICT_FORMATS:
        return f"{node['format']!r} is not a valid format."
    if "object" not in types_of(node):
        return None
    if node.get("additionalProperties") is not False:
        return "'additionalProperties' is required to be supplied and to be false."
    if missing := node.get("properties", {}).keys() - set(node.get("required", ())):
        return f"'required' is required to be an array including every key in properties. Missing {min(missing)!r}."
    return None


def check_image_url(url: str, path: str) -> None:
    found = _DATA_URL.match(url)
    if not url.startswith(("http://", "https://")) and not (found and found[1] in _IMAGE_TYPES):
        raise Refused(
            f"Invalid '{path}'. Expected a URL, or a base64-encoded data URL of one of: {', '.join(_IMAGE_TYPES)}.",
            code="invalid_value",
        )


def check_file(file: Json, path: str) -> None:
    if sum(file.get(key) is not None for key in ("file_data", "file_id", "file_url")) != 1:
        raise Refused(f"Invalid '{path}'. Provide exactly one of 'file_data', 'file_id' and 'file_url'.")
    if file.get("file_data") is None:
        return
    if not file.get("filename"):
        raise Refused(f"Missing required parameter: '{path}.filename'.", code="missing_required_parameter")
    found = _DATA_URL.match(file["file_data"])
    if found is None or found[1].startswith(("audio/", "video/", "image/")):
        raise Refused(
            f"Invalid file data: '{path}.file_data'. Expected a base64-encoded data URL with a valid file MIME type.",
            code="invalid_value",
        )
