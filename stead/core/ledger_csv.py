"""The ledger as CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

from stead.core.incidents import LedgerEffect
from stead.core.text import dumps

COLUMNS = (
    *("at", "id", "tenant", "agent", "run_id", "business_id", "step", "tool", "arguments", "outcome", "detail"),
    *("approvers", "review_id", "idempotency_key"),
)
_FORMULA_START = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")


def header() -> bytes:
    return _write([COLUMNS])


def rows(effects: Iterable[LedgerEffect]) -> bytes:
    return _write(map(_cells, effects))


def _cells(effect: LedgerEffect) -> list[str]:
    fields = vars(effect) | {
        "at": effect.at.isoformat(),
        "arguments": dumps(effect.arguments),
        "approvers": ", ".join(effect.approvers),
    }
    return [_as_text(fields[column]) for column in COLUMNS]


def _as_text(value: object) -> str:
    """Put an apostrophe before what a spreadsheet would run as a formula."""
    text = "" if value is None else str(value)
    if _FORMULA_START.match(text):
        return f"'{text}"
    return text


def _write(lines: Iterable[Sequence[str]]) -> bytes:
    written = io.StringIO()
    csv.writer(written, quoting=csv.QUOTE_ALL).writerows(lines)
    return written.getvalue().encode(errors="backslashreplace")
