"""Opens a PDF, counts its pages and extracts its text. pypdf is slow to import, and most processes never need it."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from stead.core.text import clean
from stead.files.deadline import Deadline, TooSlow
from stead.files.file import MAX_CHARACTERS, UnreadableFile

if TYPE_CHECKING:
    from pypdf import PageObject, PdfReader

MAX_PAGES = 5000
FEW_PAGES = 100
"""Every model that takes PDFs takes this many pages."""
_MOST_UNPACKED = 100_000_000
_MOST_IN_A_STREAM = 30_000_000
_MOST_IN_A_STREAM_OF_TEXT = 4_000_000
_SAMPLED_PAGES = 10


@dataclass(frozen=True)
class Pdf:
    data: bytes
    """Without any encryption."""
    pages: int
    is_long_scan: bool
    """It has more than `FEW_PAGES`, and no text that could be read in their place."""


@dataclass(frozen=True)
class PdfText:
    text: str
    """Empty if no page has any."""
    pages: int
    whole: bool


def checked(data: bytes, deadline: Deadline) -> Pdf:
    """Raises `UnreadableFile` for a PDF that needs a password or is past a limit. A broken one raises anything."""
    import pypdf

    too_large = UnreadableFile("its pages unpack to far more than any document needs")
    with _opened(data, _MOST_IN_A_STREAM) as reader:
        if reader.is_encrypted and not reader.decrypt(""):
            raise UnreadableFile("it is encrypted. Send a copy that opens without a password")
        pages = len(reader.pages)
        if not 0 < pages <= MAX_PAGES:
            raise UnreadableFile(f"it has {pages:,} pages, and a PDF may have from 1 to {MAX_PAGES:,}")
        unpacked = 0
        for page in reader.pages:
            deadline.check()
            try:
                contents = page.get_contents()
                unpacked += 0 if contents is None else len(contents.get_data())
            except pypdf.errors.LimitReachedError as error:
                raise too_large from error
            if unpacked > _MOST_UNPACKED:
                raise too_large
        if reader.is_encrypted:  # It only restricts printing or copying, as statements often do. The API refuses it.
            plain = io.BytesIO()
            pypdf.PdfWriter(clone_from=reader).write(plain)
            data = plain.getvalue()
        sample = reader.pages[:: max(1, pages // _SAMPLED_PAGES)]
        return Pdf(data, pages, pages > FEW_PAGES and not any(_page_text(page, deadline) for page in sample))


def page_count(data: bytes) -> int:
    """One for a file that cannot be opened, which only an older release lets into a transcript."""
    try:
        with _opened(data, _MOST_IN_A_STREAM) as reader:
            return max(1, len(reader.pages))
    except Exception:  # pypdf raises errors of every type for a damaged file.
        return 1


def text_of(data: bytes, deadline: Deadline, max_pages: int = MAX_PAGES, characters: int = MAX_CHARACTERS) -> PdfText:
    """The text under each page's number, as far as the limits allow. It never fails: what was read is kept."""
    texts: list[str | None] = []
    pages = 1
    try:
        with _opened(data, _MOST_IN_A_STREAM_OF_TEXT) as reader:
            pages = len(reader.pages)
            for page in reader.pages[:max_pages]:
                texts.append(_page_text(page, deadline))
                characters -= len(texts[-1] or "")
                if characters < 0:
                    break
    except Exception:  # The time is up, or the file is damaged.
        pass
    whole = len(texts) == pages and None not in texts
    if not any(texts):
        return PdfText("", pages, whole)
    parts = [f"[Page {number}]\n{text or '[No text can be read on it.]'}" for number, text in enumerate(texts, 1)]
    if len(texts) < pages:
        parts.append(f"[Pages {len(texts) + 1} to {pages} could not be read.]")
    return PdfText(clean("\n\n".join(parts)), pages, whole)


def _page_text(page: "PageObject", deadline: Deadline) -> str | None:
    """None for a page that is damaged, or too large."""
    deadline.check()
    try:
        return page.extract_text(visitor_operand_before=deadline.check).strip()
    except TooSlow:
        raise
    except Exception:
        return None


@contextmanager
def _opened(data: bytes, stream_bytes: int) -> Iterator["PdfReader"]:
    import pypdf

    with pypdf.apply_configuration(
        zlib_maximum_output_length=stream_bytes,
        lzw_maximum_output_length=stream_bytes,
        run_length_maximum_output_length=stream_bytes,
        brotli_maximum_output_length=stream_bytes,
        array_based_stream_maximum_output_length=stream_bytes,
    ):
        yield pypdf.PdfReader(io.BytesIO(data))
