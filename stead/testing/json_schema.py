"""What every format asks of a schema: that it is JSON Schema 2020-12."""

import functools
import json
from collections.abc import Iterator

from stead.testing.errors import Json


def schema_problem(schema: Json) -> str | None:
    return _problem(json.dumps(schema))


@functools.lru_cache(maxsize=4096)
def _problem(schema: str) -> str | None:
    # Imported late: a test that only wants `make_context` should not wait for it.
    from jsonschema import Draft202012Validator

    validator = Draft202012Validator(Draft202012Validator.META_SCHEMA)
    return next((error.message for error in validator.iter_errors(json.loads(schema))), None)


def subschemas(schema: object, maps: tuple[str, ...] = ("properties", "$defs", "definitions")) -> Iterator[Json]:
    """The schema and those inside it. `maps` names the keywords to follow that hold schemas by name."""
    if not isinstance(schema, dict):
        return
    yield schema
    children = [child for key in maps for child in schema.get(key, {}).values()]
    children += [child for key in ("anyOf", "allOf", "oneOf", "prefixItems") for child in schema.get(key, ())]
    for child in (*children, schema.get("items"), schema.get("additionalProperties")):
        yield from subschemas(child, maps)


def types_of(schema: Json) -> list[str | None]:
    kind = schema.get("type")
    return kind if isinstance(kind, list) else [kind]
