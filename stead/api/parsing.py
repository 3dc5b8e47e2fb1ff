"""Parses a request's body, after making sure that this is cheap."""

import json
from typing import Any

from stead.core.errors import Invalid, Malformed, TooLarge
from stead.core.text import json_problem

MAX_VALUES = 250_000
"""More than fit in the longest `input`. Python's parser stops every other thread, and each value becomes an object."""
_MAX_FIELDS = 100
_FREE_FORM = ("input", "arguments", "result")


def parse_body(body: bytes) -> Any:
    """Return the body's JSON. Raises `Refused` for one that is malformed, has too many values or cannot be stored."""
    value = parse_json(body)
    if _has_too_many_fields(value):
        raise Invalid(f"An object may have at most {_MAX_FIELDS} fields, except in `input`, `arguments` and `result`.")
    return value


def parse_json(body: bytes) -> Any:
    """As `parse_body`, for JSON of any shape."""
    try:
        text = body.decode(json.detect_encoding(body), "surrogatepass")
        if _has_too_many_values(text):
            raise TooLarge(f"A request body may hold at most {MAX_VALUES:,} JSON values.")
        value = json.loads(text)
    except RecursionError as error:
        raise Invalid("The body cannot be stored: it is nested too deeply.") from error
    except ValueError as error:
        raise Malformed(f"The body is not JSON: {error}.") from error
    if problem := json_problem(value):
        raise Invalid(f"The body cannot be stored: {problem}.")
    return value


def _has_too_many_fields(value: Any) -> bool:
    """Whether an object outside the free-form fields has more fields than any valid body does.

    Pydantic would stop every other thread while it made an error for each of them.
    """
    if isinstance(value, list):
        return any(map(_has_too_many_fields, value))
    if not isinstance(value, dict):
        return False
    return len(value) > _MAX_FIELDS or any(_has_too_many_fields(value[name]) for name in value.keys() - _FREE_FORM)


def _has_too_many_values(text: str) -> bool:
    if _separators(text) <= MAX_VALUES:
        return False
    # Commas inside strings do not count. With the escapes gone, every other piece between quotes is a string.
    most_quotes = 4 * MAX_VALUES
    pieces = text.replace("\\\\", "").replace('\\"', "").split('"', most_quotes)
    return len(pieces) > most_quotes or _separators("".join(pieces[::2])) > MAX_VALUES


def _separators(text: str) -> int:
    """Count what comes before each value of an array or object: its opening bracket, or a comma."""
    return text.count(",") + text.count("[") + text.count("{")
