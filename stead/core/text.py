"""Text and JSON from anywhere, made fit for Postgres, the model, Temporal and a terminal."""

import hashlib
import json
import math
import re
import unicodedata
from collections.abc import Callable
from typing import Any

MAX_DEPTH = 64
_PATH_SHOWN = 80

_COMPACT = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False)
_SURROGATE = re.compile("[\ud800-\udfff]")
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def clean(text: str) -> str:
    """Replace what a Postgres text column or UTF-8 cannot hold."""
    if text.isascii() and "\x00" not in text:
        return text
    return _UNSTORABLE.sub("\ufffd", text)


def dumps(value: Any) -> str:
    """Compact JSON in the given key order, which any text column can hold."""
    text = _COMPACT.encode(value)
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def digest(*parts: Any) -> str:
    """A short hash of JSON values that ignores key order."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True, default=str).encode()).hexdigest()[:24]


def json_problem(value: Any) -> str | None:
    """Why a parsed JSON value cannot be kept exactly as it is, or None when it can. It takes linear time."""
    found = _first_problem(value, 0)
    if found is None:
        return None
    problem, path = found
    where = ""
    for step in path:
        if isinstance(step, int):
            where += f"[{step}]"
        elif where:
            where += f".{step[:_PATH_SHOWN]}"
        else:
            where = step[: _PATH_SHOWN + 1]
    return f"{clip(visible(where), _PATH_SHOWN) or 'the value'} {problem}"


def _first_problem(value: Any, depth: int) -> tuple[str, list[str | int]] | None:
    """Return the problem and the path to it. The path is built on the way out, so a sound value costs none."""
    if depth > MAX_DEPTH:
        return f"is nested more than {MAX_DEPTH} levels deep", []
    if isinstance(value, str):
        if "\x00" in value:
            return "holds a NUL character", []
        if not value.isascii() and _SURROGATE.search(value):
            return "holds a lone surrogate", []
    elif isinstance(value, float):
        if not math.isfinite(value):
            return "is not a finite number", []
    elif isinstance(value, dict):
        for key, child in value.items():
            if found := _first_problem(key, depth) or _first_problem(child, depth + 1):
                return found[0], [str(key), *found[1]]
    elif isinstance(value, list):
        for index, child in enumerate(value):
            if found := _first_problem(child, depth + 1):
                return found[0], [index, *found[1]]
    return None


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def clip_bytes(text: str, limit: int) -> str:
    data = clean(text[: limit + 1]).encode()
    if len(data) <= limit:
        return data.decode()
    return data[: limit - 3].decode(errors="ignore") + "…"


def visible(text: str, *, keep: str = "") -> str:
    """Spell out control, invisible and direction-changing characters, so that people see what is there."""
    if text.isascii() and text.isprintable():
        return text
    shown = []
    for char in text:
        if char in keep or unicodedata.category(char) not in ("Cc", "Cf", "Cs", "Zl", "Zp"):
            shown.append(char)
        else:
            shown.append(char.encode("unicode_escape").decode())
    return "".join(shown)


def signature(tool: str, arguments: dict[str, Any], limit: int = 200) -> str:
    """A call on one line: `refund(order_id=A-17)`."""
    shown = []
    for name, value in arguments.items():
        text = value if isinstance(value, str) else dumps(value)
        shown.append(f"{name}={clip(text, 60)}")
    return clip(visible(f"{tool}({', '.join(shown)})"), limit)


def describe(error: BaseException, mask: Callable[[str], str] | None = None) -> str:
    """An exception on one bounded line, even when its `__str__` is broken."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    try:
        message = str(error)
        if mask:
            message = mask(message)
    except Exception:
        message = ""
    line = type(error).__name__
    if message:
        line += f": {message}"
    return clean(clip(line, 2000))
