"""An Excel workbook as text: each sheet as CSV, under its name."""

import csv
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
        # openpyxl gives a cell's formula or its saved value, never both.
        formulas = stack.enter_context(closing(_load(data, data_only=False)))
        values = stack.enter_context(closing(_load(data, data_only=True)))
        if not formulas.worksheets:
            raise UnreadableFile("it has no sheet that can be read. Save it as an ordinary Excel workbook")
        for sheet, saved in zip(formulas.worksheets, values.worksheets, strict=True):
            hidden = "" if sheet.sheet_state == "visible" else " (hidden)"
            text.write(f"\n[Sheet: {sheet.title}{hidden}]\n")
            for row in _rows(sheet, saved, deadline):
                if text.tell() + sum(map(len, row)) > MAX_CHARACTERS:
                    raise UnreadableFile(f"its cells hold more than {MAX_CHARACTERS:,} characters, which is the limit")
                writer.writerow(row)
    return text.getvalue().strip()


def _load(data: bytes, *, data_only: bool) -> Any:
    return openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=data_only, keep_links=False)


def _rows(sheet: Any, saved: Any, deadline: Deadline) -> Iterator[list[str]]:
    """The rows that hold something. The saved values are read only as far as the last formula."""
    sheet.reset_dimensions()  # Many programs state a wrong size, and openpyxl would cut the sheet to it.
    saved.reset_dimensions()
    saved_rows = enumerate(saved.iter_rows())
    for number, cells in enumerate(sheet.iter_rows()):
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
