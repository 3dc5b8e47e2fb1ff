"""Hands a tool its secrets, and keeps their values out of whatever comes back."""

import base64
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import quote, quote_plus

SHORTEST = 4
"""Masking a shorter value would shred ordinary text."""


class Mask:
    """Replaces values as they are, and as JSON, Python, URLs and base64 spell them."""

    def __init__(self, values: Iterable[str]) -> None:
        forms = {form for value in values if len(value) >= SHORTEST for form in _forms(value)}
        self._pattern = re.compile("|".join(map(re.escape, sorted(forms, key=len, reverse=True)))) if forms else None

    def __bool__(self) -> bool:
        return self._pattern is not None

    def __call__(self, text: str) -> str:
        return self._pattern.sub("[secret]", text) if self._pattern else text


class Secrets(Mapping[str, str]):
    """The secrets that one tool declared. `mask` also covers those of the agent's other tools."""

    def __init__(self, granted: Mapping[str, str], mask: Mask) -> None:
        self._granted = granted
        self.mask = mask

    def __getitem__(self, name: str) -> str:
        return self._granted[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._granted)

    def __len__(self) -> int:
        return len(self._granted)

    def __repr__(self) -> str:
        return f"<Secrets {', '.join(self)}>"


def _forms(value: str) -> Iterator[str]:
    raw = value.encode(errors="replace")
    escaped = [json.dumps(value, ensure_ascii=only_ascii)[1:-1] for only_ascii in (True, False)]
    yield from (value, *escaped, repr(value)[1:-1], quote(raw, safe=""), quote(raw), quote_plus(raw))
    yield from (json.dumps(form, ensure_ascii=False)[1:-1] for form in escaped)
    # Inside a longer base64 text, such as Basic auth, the value starts at any of three offsets.
    for offset in range(3 if len(raw) >= 8 else 0):
        shifted = bytes(offset) + raw
        inner = base64.b64encode(shifted).decode()[(0, 2, 3)[offset] : len(shifted) * 4 // 3]
        yield from (inner, inner.replace("+", "-").replace("/", "_"))
