"""JSON Schema validators with a time limit, because a few nested references can ask for years of work."""

import functools
import time
from collections.abc import Hashable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any

from jsonschema import Draft202012Validator, ValidationError
from jsonschema.validators import extend, validator_for
from referencing import Registry

SECONDS = 0.5
"""The base time limit. It is in the thread's CPU time, so a loaded machine refuses nothing that an idle one accepts."""
_SECONDS_PER_PART = 0.0005
MAX_SECONDS = 20

_deadline: ContextVar[float] = ContextVar("deadline")


class TooSlow(Exception):
    """A schema asks for far more work than the size of the value explains."""


def iter_errors(schema: Mapping[str, Any], value: Any) -> Iterator[ValidationError]:
    """Yield a value's errors, finding each only when it is asked for.

    Raises `TooSlow`, except inside a `pattern` or a part in another dialect: take an outsider's out first.
    """
    # An empty registry keeps a `$ref` in someone else's schema from being fetched over the network.
    return _errors(_timed(_dialect(schema))(schema, registry=Registry()), value)


def errors_in_schema(schema: Mapping[str, Any]) -> list[ValidationError]:
    """Check a schema against its dialect's meta-schema. Raises `TooSlow`."""
    dialect = _dialect(schema)
    return list(_errors(_timed(dialect)(dialect.META_SCHEMA, format_checker=dialect.FORMAT_CHECKER), dict(schema)))


def _errors(validator: Any, value: Any) -> Iterator[ValidationError]:
    allowed = min(SECONDS + _SECONDS_PER_PART * _count_values(value), MAX_SECONDS)
    _deadline.set(time.thread_time() + allowed)
    yield from validator.iter_errors(value)


def _count_values(value: Any) -> int:
    if isinstance(value, dict):
        return 1 + sum(map(_count_values, value.values()))
    if isinstance(value, list):
        return 1 + sum(map(_count_values, value))
    return 1


def _dialect(schema: Any, default: Any = Draft202012Validator) -> Any:
    return validator_for(schema, default=default)


@functools.cache
def _timed(dialect: Any) -> Any:
    timed = extend(dialect, {"uniqueItems": _unique_items})  # type: ignore[no-untyped-call]
    untimed = timed.evolve

    def evolve(self: Any, **changes: Any) -> Any:
        """Check the deadline. jsonschema calls this for every step into a subschema."""
        if time.thread_time() > _deadline.get():
            raise TooSlow
        schema = changes.get("schema", self.schema)
        # On meeting `$schema`, jsonschema would change to its own class for that dialect.
        if isinstance(schema, dict) and "$schema" in schema and _dialect(schema, dialect) is dialect:
            changes["schema"] = {key: item for key, item in schema.items() if key != "$schema"}
        return untimed(self, **changes)

    timed.evolve = evolve
    return timed


def _unique_items(validator: Any, wanted: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
    """Check `uniqueItems` in linear time.

    jsonschema's own check compares every pair of objects, in one step that no deadline can interrupt.
    """
    if wanted and isinstance(value, list) and len(set(map(_hashable, value))) < len(value):
        yield ValidationError(f"{value!r} has non-unique elements")


def _hashable(value: Any) -> Hashable:
    if isinstance(value, dict):
        return frozenset((key, _hashable(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    return isinstance(value, bool), value  # In Python, unlike JSON, true equals 1.
