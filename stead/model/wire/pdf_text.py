"""The text of a PDF, for a model that cannot be sent the file."""

import base64
import hashlib
import threading

from stead.core.text import clip_bytes
from stead.files import pdf
from stead.files.deadline import Deadline
from stead.files.pdf import PdfText

MAX_PAGES = 200
MAX_BYTES = 300_000
_BYTES_PER_PAGE = 7000
"""Under what is reserved for a page of a PDF, so that its text cannot cost more."""
_SECONDS = 20
_MOST_REMEMBERED = 64


_remembered: dict[bytes, PdfText] = {}
_lock = threading.Lock()


def read(encoded: str) -> PdfText:
    """Extract the text of a PDF in base64. Every step sends the file again, so the latest results are kept."""
    key = hashlib.sha256(encoded.encode()).digest()
    found = _remembered.get(key) or _extract(base64.b64decode(encoded))
    with _lock:
        _remembered.pop(key, None)
        _remembered[key] = found
        if len(_remembered) > _MOST_REMEMBERED:
            del _remembered[next(iter(_remembered))]
    return found


def _extract(data: bytes) -> PdfText:
    found = pdf.text_of(data, Deadline(_SECONDS), MAX_PAGES, MAX_BYTES)
    text = clip_bytes(found.text, min(MAX_BYTES, found.pages * _BYTES_PER_PAGE))
    return PdfText(text, found.pages, found.whole and text == found.text)
