"""JSON Schema and pydantic errors, in words that name the field."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from jsonschema import ValidationError
from jsonschema.exceptions import best_match
from pydantic_core import SchemaError
from pydantic_core import ValidationError as TypeMismatch
from referencing.exceptions import Unresolvable

from stead.core import tool_types
from stead.core.text import clip, dumps, json_problem
from stead.core.validators import TooSlow, errors_in_schema, iter_errors

_SHOWN = 8
_COUNTED = 100


def complaints(schema: Mapping[str, Any], value: Any, unknown: Sequence[tuple[str | int, ...]] = ()) -> str | None:
    """What is wrong with a value, or None. `unknown` lists the paths of parts that are yet to be filled in."""
    if problem := json_problem(value):
        return problem
    try:
        relevant = (error for error in iter_errors(schema, value) if not _is_about_unknown(error, unknown))
        errors = list(islice(relevant, _COUNTED))
        # Of a union's branches, the one that came closest says more than "none of them fits".
        found = [(closest.absolute_path, closest.message) for error in errors if (closest := best_match([error]))]
    except TooSlow:
        return "the schema takes too long to apply to this value"
    except Unresolvable as error:
        return f"the schema refers to {error.ref}, which it does not contain"
    except Exception as error:  # A `$ref` can lead in a circle, or to something that is not a schema.
        return f"the schema cannot be applied ({type(error).__name__})"
    return _join(found) or None


def edit_complaints(schema: Mapping[str, Any], arguments: Any) -> str | None:
    """What is wrong with a reviewer's edit of a call or a plan, or None.

    It adds to `complaints` what the tool's own types would refuse, as far as the review's schema tells.
    """
    if problem := complaints(schema, arguments):
        return problem
    found = []
    for path, tool_schema, given in _calls(schema, arguments):
        if not tool_types.is_from_signature(tool_schema):
            continue
        try:
            tool_types.validator(tool_schema).validate_json(dumps(given))
        except TypeMismatch as mismatch:
            found += [((*path, *error["loc"]), error["msg"]) for error in mismatch.errors(include_url=False)]
        except SchemaError:
            continue  # The worker checks every edit again, with the real types.
    return _join(found) or None


def _calls(schema: Mapping[str, Any], arguments: Any) -> Iterator[tuple[tuple[str | int, ...], Mapping[str, Any], Any]]:
    """Yield the path, the schema and the arguments of a review's call, or of each editable step of its plan."""
    yield (), schema, arguments
    match schema:
        case {"properties": {"steps": {"prefixItems": [*steps]}}}:
            for index, step in enumerate(steps):
                match step:
                    case {"properties": {"arguments": {"$id": str(name)} as editable}} if name.startswith("urn:step:"):
                        yield ("steps", index, "arguments"), editable, arguments["steps"][index]["arguments"]


def schema_problem(schema: Mapping[str, Any]) -> str | None:
    try:
        errors = errors_in_schema(schema)
    except Exception as error:
        return f"it cannot be read ({type(error).__name__})"
    return _join([(error.absolute_path, error.message) for error in errors[:1]]) or None


def nested_defaults(schema: Any, at: tuple[str | int, ...] = ()) -> dict[str, Any]:
    """Collect each default by its path, except those of the root's own properties."""
    children: Iterable[tuple[Any, Any]]
    if isinstance(schema, dict):
        children = schema.items()
    elif isinstance(schema, list):
        children = enumerate(schema)
    else:
        return {}
    found: dict[str, Any] = {}
    for key, child in children:
        if key != "default" or at[-1:] == ("properties",):
            found |= nested_defaults(child, (*at, key))
        elif not (len(at) == 2 and at[0] == "properties"):
            found["/".join(map(str, at))] = child
    return found


def explain(errors: Iterable[Mapping[str, Any]]) -> str:
    """Pydantic's `errors()` on one line."""
    return _join([(error["loc"], error["msg"]) for error in islice(errors, _COUNTED)])


def _is_about_unknown(error: ValidationError, unknown: Sequence[tuple[str | int, ...]]) -> bool:
    """Whether an error is inside a value that is yet to be filled in, or in a union that holds such a value."""
    at = tuple(error.absolute_path)
    undecided = error.validator in ("anyOf", "oneOf")
    return any(at[: len(path)] == path or (undecided and path[: len(at)] == at) for path in unknown)


def _join(found: list[tuple[Any, str]]) -> str:
    lines = []
    for path, message in found[:_SHOWN]:
        line = message
        if path:
            line = f"{'.'.join(map(str, path))}: {message}"
        lines.append(clip(line, 300))
    if len(found) >= _COUNTED:
        lines.append("and many more")
    elif len(found) > _SHOWN:
        lines.append(f"and {len(found) - _SHOWN} more")
    return "; ".join(lines)
