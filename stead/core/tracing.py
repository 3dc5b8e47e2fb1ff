"""Trace and span ids, which come from the record, so that every worker arrives at the same ones."""

import re

from stead.core.text import digest

_TRACEPARENT = re.compile(r"00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")


def valid(traceparent: str | None) -> str | None:
    """Return the header if it is well formed. The standard says to ignore one that is not."""
    if traceparent and _TRACEPARENT.fullmatch(traceparent):
        return traceparent
    return None


def trace_id(root_id: str, traceparent: str | None) -> int:
    """Return the id of the caller's trace, or else one derived from the root run's id."""
    if traceparent:
        return int(traceparent[3:35], 16)
    return int((digest(root_id) + digest(root_id, 1))[:32], 16)


def span_id(run_id: str, *position: object) -> int:
    return int(digest(run_id, *position)[:16], 16)
