"""Logs as one redacted JSON object a line, with the run's id where there is one."""

import json
import logging
from contextvars import ContextVar
from datetime import UTC, datetime

from stead.core.redact import redact
from stead.core.text import visible

run_id: ContextVar[str | None] = ContextVar("run_id", default=None)
"""Set for each activity. A tool's thread or task inherits it."""


class Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        trace = record.exc_text
        if not trace and record.exc_info:
            trace = self.formatException(record.exc_info)
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "run_id": run_id.get() or getattr(record, "temporal_workflow", {}).get("workflow_id"),
            "message": redact(record.getMessage()),
            "exception": redact(trace) if trace else None,
        }
        given = {name: value for name, value in entry.items() if value}
        if self._as_json:
            return json.dumps(given)
        return visible(" ".join(given.values()), keep="\n")


def start(as_json: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(Formatter(as_json))
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.getLogger("stead").setLevel(logging.INFO)
