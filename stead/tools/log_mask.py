"""Keeps secrets out of the worker's log, whoever writes to it."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from stead.tools.secrets import Mask

_MAX_VALUES = 1000


class LogMask:
    def __init__(self) -> None:
        self._values: dict[str, None] = {}
        self._mask = Mask(())

    def add(self, values: Iterable[str]) -> None:
        if new := [value for value in values if value not in self._values]:
            self._values = dict.fromkeys([*self._values, *new][-_MAX_VALUES:])
            self._mask = Mask(self._values)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Mask every log record inside the block. It is done as they are made, to cover users' own handlers too."""
        make_record = logging.getLogRecordFactory()

        def masked(*arguments: Any, **options: Any) -> logging.LogRecord:
            record = make_record(*arguments, **options)
            if self._mask:
                self._mask_record(record)
            return record

        logging.setLogRecordFactory(masked)
        try:
            yield
        finally:
            logging.setLogRecordFactory(make_record)

    def _mask_record(self, record: logging.LogRecord) -> None:
        try:
            record.msg = self._mask(record.getMessage())
        except (TypeError, ValueError):
            record.msg = self._mask(f"{record.msg} {record.args}")
        record.args = None
        if record.exc_info:
            record.exc_text = logging.Formatter().formatException(record.exc_info)
            record.exc_info = None
        if record.exc_text:
            record.exc_text = self._mask(record.exc_text)
