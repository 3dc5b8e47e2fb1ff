"""Hands a tool its secrets, and keeps their values out of whatever comes back."""

import base64
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import quote, quote_plus

SHORTEST = 4
"""Masking a shorter value would shred ordinary text."""

_MASKED = "[secret]"
_PIECE = 12
# What stands next to a cut, in plain text or in JSON. The second is for reversed text.
_CUT_AFTER = re.compile(r'\Z|[\n"…\ufffd]|\\n')
_CUT_BEFORE = re.compile(r'\Z|[\s"…\ufffd]|n\\')


class Mask:
    """Replaces values as they are, and as JSON, Python, URLs and base64 spell them.

    Where a text was cut inside a value, what is left of it is replaced too, from 12 characters up.
    """

    def __init__(self, values: Iterable[str]) -> None:
        forms = {form for value in values if len(value) >= SHORTEST for form in _forms(value)}
        self._pattern: re.Pattern[str] | None = None
        if forms:
            longest_first = sorted(forms, key=len, reverse=True)
            self._pattern = re.compile("|".join(map(re.escape, longest_first)))
        self._long = sorted(form for form in forms if len(form) > _PIECE)

    def __bool__(self) -> bool:
        return self._pattern is not None

    def __call__(self, text: str) -> str:
        if not self._pattern:
            return text
        text = self._pattern.sub(_MASKED, text)
        kept = []
        done = 0
        for start, end in sorted(self._cut_pieces(text)):
            if start >= done:
                kept += [text[done:start], _MASKED]
            done = max(done, end)
        return "".join([*kept, text[done:]])

    def _cut_pieces(self, text: str) -> list[tuple[int, int]]:
        """Find the spans that hold the start or the end of a value, next to a cut."""
        pieces = [span for form in self._long for span in _beginnings(text, form, _CUT_AFTER)]
        # The end of a value is found as a beginning in the reversed text.
        if ending_here := [form for form in self._long if form[-_PIECE:] in text]:
            backwards = text[::-1]
            for form in ending_here:
                for start, end in _beginnings(backwards, form[::-1], _CUT_BEFORE):
                    pieces.append((len(text) - end, len(text) - start))
        return pieces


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


def _beginnings(text: str, form: str, cut: re.Pattern[str]) -> Iterator[tuple[int, int]]:
    """Find where `form` starts and is cut short. Each search resumes near the last one's end, to stay linear."""
    start = text.find(form[:_PIECE])
    while start >= 0:
        end = start + _PIECE
        stop = min(start + len(form), len(text))
        while end < stop and text[end] == form[end - start]:
            end += 1
        # The mark of the cut may happen to be how the value goes on.
        if any(cut.match(text, at) for at in range(max(end - 2, start + _PIECE), end + 1)):
            yield start, end
        start = text.find(form[:_PIECE], end - _PIECE + 1)


def _forms(value: str) -> Iterator[str]:
    """Yield each spelling of a value that is masked."""
    raw = value.encode(errors="replace")
    escaped = [json.dumps(value, ensure_ascii=only_ascii)[1:-1] for only_ascii in (True, False)]
    yield from (value, *escaped, repr(value)[1:-1], quote(raw, safe=""), quote(raw), quote_plus(raw))
    yield from (json.dumps(form, ensure_ascii=False)[1:-1] for form in escaped)
    if len(raw) < 8:
        return
    # Inside a longer base64 text, such as Basic auth, the value starts at any of three offsets.
    # The characters that also depend on the bytes around it are left off.
    for offset, skipped in enumerate((0, 2, 3)):
        shifted = bytes(offset) + raw
        inner = base64.b64encode(shifted).decode()[skipped : len(shifted) * 4 // 3]
        yield from (inner, inner.replace("+", "-").replace("/", "_"))
