"""Copies whatever a tool returns into JSON-ready data."""

import base64
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pydantic_core

from stead.core.text import MAX_DEPTH
from stead.tools import plain_values


class JsonCopier:
    """Makes JSON-ready data, and stops once its text is sure to be longer than `characters`.

    Pydantic alone raises on lone surrogates, binary data and deep nesting, and never stops.
    """

    def __init__(self, characters: int, used_up: list[Any]) -> None:
        self._left = characters
        self._used_up = used_up
        self._open: set[int] = set()

    def copy(self, value: Any, depth: int = 0) -> Any:
        if isinstance(value, str):
            if len(value) > self._left:
                value = value[: max(self._left, 0) + 1]
            self._left -= len(value) + 2
            return value
        if isinstance(value, float) and not math.isfinite(value):
            return str(value)
        if type(value) in (int, float):
            self._left -= len(repr(value))
            return value
        if value is None or isinstance(value, int | float):
            self._left -= 1
            return value
        if depth >= MAX_DEPTH:
            return "[nested too deeply]"
        if isinstance(value, dict | Mapping):
            return self._copy_fields(value, depth + 1)
        if isinstance(value, list | tuple):
            return self._copy_items(value, depth + 1)
        if isinstance(value, Iterator):
            self._used_up.append(value)
            return self._copy_items(value, depth + 1)
        if isinstance(value, bytes | bytearray | memoryview):
            try:
                return self.copy(bytes(value).decode())
            except UnicodeDecodeError:
                return {"base64": self.copy(base64.b64encode(value).decode())}
        if plain_values.is_missing(value):
            return self.copy(None)
        return self._copy_object(value, depth)

    def _copy_object(self, value: Any, depth: int) -> Any:
        """Let pydantic convert what it knows, and open up the rest. The result is counted once, as it is copied."""
        left = self._left
        if hasattr(value, "__dict__") and any(isinstance(item, Iterator) for item in vars(value).values()):
            self._used_up.append(value)
        try:
            data = pydantic_core.to_jsonable_python(
                value, bytes_mode="base64", fallback=lambda unknown: self._copy_opened(unknown, depth)
            )
        except (ValueError, TypeError):
            self._left = left
            return self._copy_opened(value, depth)
        self._left = left
        return self.copy(data, depth)

    def _copy_opened(self, value: Any, depth: int) -> Any:
        if id(value) in self._open:
            return f"[the {type(value).__name__} that holds this]"
        self._open.add(id(value))
        used_up_before = len(self._used_up)
        try:
            return self.copy(plain_values.opened(value), depth + 1)
        finally:
            self._open.remove(id(value))
            if plain_values.is_in_memory(value):
                del self._used_up[used_up_before:]

    def _copy_fields(self, value: Mapping[Any, Any], depth: int) -> dict[str, Any]:
        copied: dict[str, Any] = {}
        self._left -= 1
        for key, item in value.items():
            if self._left < 0:
                break
            name = key if isinstance(key, str) else str(key)
            while name in copied:  # As 1 and "1" are.
                name += f" ({type(key).__name__} {len(copied)})"
            self._left -= len(name) + 4
            copied[name] = self.copy(item, depth)
        return copied

    def _copy_items(self, value: Iterable[Any], depth: int) -> list[Any]:
        copied = []
        self._left -= 1
        for item in value:
            if self._left < 0:
                break
            self._left -= 1
            copied.append(self.copy(item, depth))
        return copied
