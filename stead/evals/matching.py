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


def checked(pattern: Any) -> Any:
    """The pattern itself. Raises ValueError for one that could never be applied."""
    for item in pattern if isinstance(pattern, list) else ():
        checked(item)
    for key, value in pattern.items() if isinstance(pattern, dict) else ():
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
            checked(value)
    return pattern


def mismatch(pattern: Any, value: Any, path: str = "") -> str | None:
    """The first way in which the value does not fit, or None."""
    if isinstance(pattern, dict) and (pattern or isinstance(value, dict)):
        return next(filter(None, (_entry(key, wanted, value, path) for key, wanted in pattern.items())), None)
    if isinstance(pattern, list) and isinstance(value, list):
        if len(pattern) != len(value):
            return f"{path} has {len(value)} items, not {len(pattern)}: {_shown(value)}"
        pairs = enumerate(zip(pattern, value, strict=True))
        return next(filter(None, (mismatch(wanted, item, f"{path}[{at}]") for at, (wanted, item) in pairs)), None)
    return None if _equal(pattern, value) else f"{path} is {_shown(value)}, not {_shown(pattern)}"


def loosened(pattern: Any) -> Any:
    """For what must not happen, where a pattern that cannot match would pass for ever: "18" also fits "18.00"."""
    if isinstance(pattern, dict):
        return {key: loosened(item) for key, item in pattern.items()}
    if isinstance(pattern, list):
        return [loosened(item) for item in pattern]
    return _Loose(pattern) if isinstance(pattern, str) else pattern


def without(arguments: dict[str, Any], ignored: Sequence[str]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if name not in ignored}


def _entry(key: str, wanted: Any, value: Any, path: str) -> str | None:
    if key in OPERATORS:
        return None if _holds(key, wanted, value) else f"{path} is {_shown(value)}, which fails {key} {_shown(wanted)}"
    if not isinstance(value, dict) or key not in value:
        return f"{path} has no `{key}`: {_shown(value)}"
    return mismatch(wanted, value[key], f"{path}.{key}")


def _holds(operator: str, wanted: Any, value: Any) -> bool:
    match operator:
        case "$contains" | "$excludes":
            found = [_within(part, value) for part in (wanted if isinstance(wanted, list) else [wanted])]
            return all(found) if operator == "$contains" else not any(found)
        case "$matches":
            return value is not None and re.search(wanted, _text(value)) is not None
        case "$one_of":
            return any(mismatch(choice, value) is None for choice in wanted)
        case "$exactly":
            return bool(wanted == value)
    number, bound = _number(value), _number(wanted)
    return number is not None and bound is not None and (number >= bound if operator == "$min" else number <= bound)


def _within(part: Any, value: Any) -> bool:
    if isinstance(value, list):
        return any(mismatch(part, item) is None for item in value)
    return value is not None and _text(part).casefold() in _text(value).casefold()


def _equal(wanted: Any, value: Any) -> bool:
    """Money travels as text or as a number, so 18 fits "18.00", and "18" fits 18.0. Two texts must be the same."""
    loose = isinstance(wanted, _Loose)
    if isinstance(wanted, bool) or isinstance(value, bool):
        return wanted is value or (loose and wanted.lower() == _text(value))
    quoted = isinstance(wanted, str) and _AMOUNT.fullmatch(wanted) and (loose or not isinstance(value, str))
    return _number(wanted) == _number(value) if quoted or isinstance(wanted, int | float) else bool(wanted == value)


def _number(value: Any) -> Decimal | None:
    numeric = _NUMBER.fullmatch(value) if isinstance(value, str) else type(value) in (int, float)
    return Decimal(str(value)) if numeric else None


def _text(value: Any) -> str:
    return value if isinstance(value, str) else dumps(value)


def _shown(value: Any) -> str:
    return clip(dumps(value), 200)
