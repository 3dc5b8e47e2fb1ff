"""Cuts a JSON value down to a size, in time that depends on that size and not on the value's."""

import re
from typing import Any

_CUT_WORD = re.compile(r"\S{1,200}\Z")


def clip_json(value: Any, limit: int) -> tuple[Any, int]:
    """A copy with about `limit` characters at most, and about how many it has. "…" stands for what is left out."""
    left = limit

    def copy(item: Any) -> Any:
        nonlocal left
        left -= 2
        if isinstance(item, str):
            available = max(left, 0)
            left -= min(len(item), available)
            if len(item) <= available:
                return item
            return _start_of(item, available)
        if isinstance(item, list):
            items: list[Any] = []
            for each in item:
                if left <= 0:
                    return [*items, "…"]
                items.append(copy(each))
            return items
        if isinstance(item, dict):
            fields: dict[str, Any] = {}
            for name, each in item.items():
                if left <= 0:
                    return {**fields, "…": "…"}
                key = copy(name)
                fields[key] = copy(each)
            return fields
        return item

    return copy(value), limit - left


def _start_of(text: str, length: int) -> str:
    """Cut a text, and drop its last word: half a card number or address would not be recognized and masked."""
    kept = text[:length]
    return kept[:-200] + _CUT_WORD.sub("", kept[-200:]) + "…"
