"""Trace and span ids, which come from the record, so that every worker arrives at the same ones."""

import re

from stead.core.text import digest

_TRACEPARENT = re.compile(r"00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")


def valid(traceparent: str | None) -> str | None:
    """The standard says to ignore a malformed header."""
    return traceparent if traceparent and _TRACEPARENT.fullmatch(traceparent) else None


def trace_id(root_id: str, traceparent: str | None) -> int:
    return int(traceparent[3:35] if traceparent else (digest(root_id) + digest(root_id, 1))[:32], 16)


def span_id(run_id: str, *position: object) -> int:
    return int(digest(run_id, *position)[:16], 16)
