"""An Excel workbook as text: each sheet as CSV, under its name."""

import csv
import functools
import io
import re
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing
from datetime import date, datetime, time, timedelta
from typing import Any

import openpyxl

from stead.files.deadline import Deadline
from stead.files.file import MAX_CHARACTERS, UnreadableFile

_LITERALS = re.compile(r'"[^"]*"|\\.|\[[^]]*\]')
_CURRENCY = re.compile(r'\[\$([^-\]]+)|"\s*([A-Z]{3})\s*"|(?<!\[)([$€£¥₹])')


def text_of(data: bytes, deadline: Deadline) -> str:
    # It warns of each feature that it would lose in saving, such as a drop-down list.
    warnings.filterwarnings("ignore", module="openpyxl")
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    with ExitStack() as stack:

        @functools.cache
        def sheets(*, data_only: bool) -> list[Any]:
            """openpyxl gives formulas or their saved values, so a workbook that has formulas is opened twice."""
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=data_only, keep_links=False)
            return stack.enter_context(closing(book)).worksheets

        def saved_rows(position: int) -> Iterator[Any]:
            yield from _every_row(sheets(data_only=True)[position])

        if not sheets(data_only=False):
            raise UnreadableFile("it has no sheet that can be read. Save it as an ordinary Excel workbook")
        for position, sheet in enumerate(sheets(data_only=False)):
            hidden = "" if sheet.sheet_state == "visible" else " (hidden)"
            text.write(f"\n[Sheet: {sheet.title}{hidden}]\n")
            for row in _rows(sheet, saved_rows(position), deadline):
                if text.tell() + sum(map(len, row)) > MAX_CHARACTERS:
                    raise UnreadableFile(f"its cells hold more than {MAX_CHARACTERS:,} characters, which is the limit")
                writer.writerow(row)
    return text.getvalue().strip()


def _every_row(sheet: Any) -> Iterator[Any]:
    sheet.reset_dimensions()  # Many programs state a wrong size, and openpyxl would cut the sheet to it.
    yield from sheet.iter_rows()


def _rows(sheet: Any, saved: Iterator[Any], deadline: Deadline) -> Iterator[list[str]]:
    """The rows that hold something. The saved values are read only as far as the last formula."""
    saved_rows = enumerate(saved)
    for number, cells in enumerate(_every_row(sheet)):
        deadline.check()
        results = cells
        if any(cell.data_type == "f" for cell in cells):
            results = next(row for at, row in saved_rows if at == number)
        row = [_cell_text(cell, result) for cell, result in zip(cells, results, strict=True)]
        while row and not row[-1]:
            row.pop()
        if row:
            yield row


def _cell_text(cell: Any, result: Any) -> str:
    """A cell's exact value. A formula that no spreadsheet program has worked out is shown as it is written."""
    match result.value:
        case None if cell.data_type == "f" and result.data_type != "str":
            return str(getattr(cell.value, "text", cell.value))
        case None:
            return ""
        case bool(truth):
            return str(truth).upper()
        case int(number) | float(number):
            return _number_text(number, result.number_format or "")
        case datetime() as moment if moment.time() == time():
            return moment.date().isoformat()
        case datetime() as moment:
            return moment.isoformat(" ")
        case date() | time() as moment:
            return moment.isoformat()
        case timedelta() as span:
            minutes, seconds = divmod(round(abs(span).total_seconds()), 60)
            return f"{'-' if span < timedelta() else ''}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(result.value)


def _number_text(number: float, number_format: str) -> str:
    """Keep what a format adds to a number's meaning: a percent sign, leading zeros or a currency. Never round."""
    digits = _LITERALS.sub("", number_format)
    if "%" in digits:
        return f"{number * 100:.15g}%"
    text = str(number) if isinstance(number, int) else f"{number:.15g}"  # Excel's own precision.
    if re.fullmatch("0{2,30}", digits):
        text = text.zfill(len(digits))
    if currency := _CURRENCY.search(number_format):
        return f"{text} {currency[currency.lastindex or 0]}"
    return text
