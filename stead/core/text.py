"""Text and JSON from anywhere, made fit for Postgres, the model, Temporal and a terminal."""

import hashlib
import json
import math
import re
import unicodedata
from collections.abc import Callable
from typing import Any

MAX_DEPTH = 64

_COMPACT = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False)
_SURROGATE = re.compile("[\ud800-\udfff]")
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def clean(text: str) -> str:
    """Replace what a Postgres text column or UTF-8 cannot hold."""
    return text if text.isascii() and "\x00" not in text else _UNSTORABLE.sub("\ufffd", text)


def dumps(value: Any) -> str:
    """Compact JSON in the given key order, which any text column can hold."""
    text = _COMPACT.encode(value)
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def digest(*parts: Any) -> str:
    """A short hash of JSON values that ignores key order."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:24]


def flaw(value: Any) -> str | None:
    """Why a parsed JSON value cannot be kept exactly as it is, or None when it can."""
    pending: list[tuple[Any, str, int]] = [(value, "", 0)]
    while pending:
        item, path, depth = pending.pop()
        where = clip(visible(path), 80) or "the value"
        if depth > MAX_DEPTH:
            return f"{where} is nested more than {MAX_DEPTH} levels deep"
        if isinstance(item, float) and not math.isfinite(item):
            return f"{where} is not a finite number"
        if isinstance(item, str) and (found := _UNSTORABLE.search(item)):
            return f"{where} holds {'a NUL character' if found[0] == chr(0) else 'a lone surrogate'}"
        if isinstance(item, dict):
            for key, child in item.items():
                inner = f"{path}.{key}" if path else str(key)
                pending += [(key, inner, depth), (child, inner, depth + 1)]
        elif isinstance(item, list):
            pending += [(child, f"{path}[{index}]", depth + 1) for index, child in enumerate(item)]
    return None


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def clip_bytes(text: str, limit: int) -> str:
    data = clean(text[: limit + 1]).encode()
    return data.decode() if len(data) <= limit else data[: limit - 3].decode(errors="ignore") + "…"


def visible(text: str, *, keep: str = "") -> str:
    """Spell out control, invisible and direction-changing characters, so that people see what is there."""
    if text.isascii() and text.isprintable():
        return text
    return "".join(
        char
        if char in keep or unicodedata.category(char) not in ("Cc", "Cf", "Cs", "Zl", "Zp")
        else char.encode("unicode_escape").decode()
        for char in text
    )


def signature(tool: str, arguments: dict[str, Any], limit: int = 200) -> str:
    """A call on one line: `refund(order_id=A-17)`."""
    shown = (f"{name}={clip(v if isinstance(v, str) else dumps(v), 60)}" for name, v in arguments.items())
    return clip(visible(f"{tool}({', '.join(shown)})"), limit)


def describe(error: BaseException, mask: Callable[[str], str] | None = None) -> str:
    """An exception on one bounded line, even when its `__str__` is broken."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    try:
        message = mask(str(error)) if mask else str(error)
    except Exception:
        message = ""
    return clean(clip(f"{type(error).__name__}: {message}" if message else type(error).__name__, 2000))
