"""Keeps secrets out of the worker's log, whoever writes to it."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from stead.tools.secrets import Mask

_REMEMBERED = 1000


class LogMask:
    def __init__(self) -> None:
        self._values: dict[str, None] = {}
        self._mask = Mask(())

    def add(self, values: Iterable[str]) -> None:
        if new := [value for value in values if value not in self._values]:
            self._values = dict.fromkeys([*self._values, *new][-_REMEMBERED:])
            self._mask = Mask(self._values)

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Records are masked as they are made, so that handlers which users add are covered too."""
        make = logging.getLogRecordFactory()

        def masked(*arguments: Any, **options: Any) -> logging.LogRecord:
            record = make(*arguments, **options)
            if self._mask:
                try:
                    record.msg, record.args = self._mask(record.getMessage()), None
                except (TypeError, ValueError):
                    record.msg, record.args = self._mask(f"{record.msg} {record.args}"), None
                if record.exc_info:
                    record.exc_text, record.exc_info = logging.Formatter().formatException(record.exc_info), None
                record.exc_text = record.exc_text and self._mask(record.exc_text)
            return record

        logging.setLogRecordFactory(masked)
        try:
            yield
        finally:
            logging.setLogRecordFactory(make)
