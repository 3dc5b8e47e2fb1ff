"""Picks values out of a call's arguments and a tool's result."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

LONGEST_VALUE = 2000
"""Nothing vouches for a longer one."""
_MOST_FIELDS = 10_000


@dataclass(frozen=True)
class Leaf:
    """A scalar or a key in JSON data, as text."""

    path: str
    """As a review names it: `to[0].address`."""
    text: str
    names: tuple[str, ...]
    """The keys that lead to it."""
    is_key: bool = False


def leaves(value: Any, path: str = "", names: tuple[str, ...] = ()) -> Iterator[Leaf]:
    if isinstance(value, dict):
        for key, item in value.items():
            inner = f"{path}.{key[:200]}" if path else key[:200]
            yield Leaf(inner, key, names, is_key=True)
            yield from leaves(item, inner, (*names, key[:200]))
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from leaves(item, f"{path}[{index}]", names)
    elif value is not None and value != "":
        yield Leaf(path, _as_text(value), names)


def _as_text(scalar: Any) -> str:
    return scalar if isinstance(scalar, str) else json.dumps(scalar).removesuffix(".0")


def texts_in(text: str) -> list[str]:
    """The scalars and keys of a text that is JSON, or else the text."""
    try:
        return [leaf.text for leaf in leaves(json.loads(text))]
    except (ValueError, RecursionError):
        return [text]


def field_values(result: str, fields: Sequence[str]) -> list[str]:
    """The values of these fields in a JSON result.

    A name counts from the top, through any lists. The same name deeper down may be in data that an outsider wrote.
    """
    try:
        data = json.loads(result)
        found = (value for name in fields for value in _at(data, name.split(".")) if len(value) <= LONGEST_VALUE)
        return list(dict.fromkeys(islice(found, _MOST_FIELDS)))
    except (ValueError, RecursionError):
        return []


def _at(data: Any, names: list[str]) -> Iterator[str]:
    if isinstance(data, list):
        for item in data:
            yield from _at(item, names)
    elif isinstance(data, dict):
        if names:
            yield from _at(data.get(names[0]), names[1:])
    elif not names and data not in (None, ""):
        yield _as_text(data)
