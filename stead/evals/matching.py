"""Patterns over JSON values. A mapping names only the keys that matter, and `$` keys are operators."""

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from stead.core.hints import suggest
from stead.core.text import clip, dumps

OPERATORS = ("$contains", "$excludes", "$matches", "$one_of", "$min", "$max", "$exactly")

_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_AMOUNT = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?")
"""With a leading zero it is a code, such as "007"."""


class _Loose(str):
    """A text that also fits what it would fit without its quotes."""


def check_pattern(pattern: Any) -> Any:
    """Return the pattern unchanged, or raise ValueError if it could never be applied."""
    if isinstance(pattern, list):
        for item in pattern:
            check_pattern(item)
    if not isinstance(pattern, dict):
        return pattern
    for key, value in pattern.items():
        if key.startswith("$") and key not in OPERATORS:
            raise ValueError(f"there is no operator `{key}`. {suggest(key, OPERATORS)}")
        if key in ("$min", "$max") and _number(value) is None:
            raise ValueError(f"`{key}` takes a number")
        if key == "$one_of" and not isinstance(value, list):
            raise ValueError("`$one_of` takes a list")
        if key == "$matches":
            try:
                re.compile(value)
            except (re.error, TypeError) as error:
                raise ValueError(f"`$matches` takes a regular expression ({error})") from error
        if key != "$exactly":
            check_pattern(value)
    return pattern


def mismatch(pattern: Any, value: Any, path: str = "") -> str | None:
    """The first way in which the value does not fit, or None."""
    if isinstance(pattern, dict) and (pattern or isinstance(value, dict)):
        for key, wanted in pattern.items():
            if problem := _key_mismatch(key, wanted, value, path):
                return problem
        return None
    if isinstance(pattern, list) and isinstance(value, list):
        if len(pattern) != len(value):
            return f"{path} has {len(value)} items, not {len(pattern)}: {_shown(value)}"
        for index, (wanted, item) in enumerate(zip(pattern, value, strict=True)):
            if problem := mismatch(wanted, item, f"{path}[{index}]"):
                return problem
        return None
    if _equal(pattern, value):
        return None
    return f"{path} is {_shown(value)}, not {_shown(pattern)}"


def loosened(pattern: Any) -> Any:
    """Make a pattern's texts also fit what they would fit unquoted, so that "18" also fits "18.00".

    This is for forbidden calls, where a pattern that cannot match would pass for ever.
    """
    if isinstance(pattern, dict):
        return {key: loosened(item) for key, item in pattern.items()}
    if isinstance(pattern, list):
        return [loosened(item) for item in pattern]
    if isinstance(pattern, str):
        return _Loose(pattern)
    return pattern


def without(arguments: dict[str, Any], ignored: Sequence[str]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if name not in ignored}


def _key_mismatch(key: str, wanted: Any, value: Any, path: str) -> str | None:
    if key in OPERATORS:
        if _holds(key, wanted, value):
            return None
        return f"{path} is {_shown(value)}, which fails {key} {_shown(wanted)}"
    if not isinstance(value, dict) or key not in value:
        return f"{path} has no `{key}`: {_shown(value)}"
    return mismatch(wanted, value[key], f"{path}.{key}")


def _holds(operator: str, wanted: Any, value: Any) -> bool:
    match operator:
        case "$contains" | "$excludes":
            items = wanted if isinstance(wanted, list) else [wanted]
            found = [_within(item, value) for item in items]
            if operator == "$contains":
                return all(found)
            return not any(found)
        case "$matches":
            return value is not None and re.search(wanted, _text(value)) is not None
        case "$one_of":
            return any(mismatch(choice, value) is None for choice in wanted)
        case "$exactly":
            return bool(wanted == value)
    number = _number(value)
    bound = _number(wanted)
    if number is None or bound is None:
        return False
    if operator == "$min":
        return number >= bound
    return number <= bound


def _within(wanted: Any, value: Any) -> bool:
    if isinstance(value, list):
        return any(mismatch(wanted, item) is None for item in value)
    return value is not None and _text(wanted).casefold() in _text(value).casefold()


def _equal(wanted: Any, value: Any) -> bool:
    """Compare two plain values.

    Money travels as text or as a number, so 18 fits "18.00", and "18" fits 18.0. Two texts must be the same.
    """
    loose = isinstance(wanted, _Loose)
    if isinstance(wanted, bool) or isinstance(value, bool):
        return wanted is value or (loose and wanted.lower() == _text(value))
    if isinstance(wanted, int | float):
        return _number(wanted) == _number(value)
    is_quoted_amount = isinstance(wanted, str) and _AMOUNT.fullmatch(wanted) is not None
    if is_quoted_amount and (loose or not isinstance(value, str)):
        return _number(wanted) == _number(value)
    return bool(wanted == value)


def _number(value: Any) -> Decimal | None:
    if type(value) in (int, float) or (isinstance(value, str) and _NUMBER.fullmatch(value)):
        return Decimal(str(value))
    return None


def _text(value: Any) -> str:
    return value if isinstance(value, str) else dumps(value)


def _shown(value: Any) -> str:
    return clip(dumps(value), 200)
