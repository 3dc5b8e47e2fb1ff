"""The text of a PDF, for a model that cannot be sent the file."""

import base64
import hashlib
import io
import threading
import time
from dataclasses import dataclass

from stead.core.text import clip_bytes

MAX_PAGES = 200
MAX_BYTES = 300_000
_BYTES_PER_PAGE = 7000
"""Under what is reserved for a page of a PDF, so that its text cannot cost more."""
_SECONDS = 20
_MOST_INFLATED = 4_000_000
_MOST_REMEMBERED = 64


@dataclass(frozen=True)
class PdfText:
    text: str
    whole: bool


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
    import pypdf  # Slow to import, and most workers never need it.

    deadline = time.thread_time() + _SECONDS

    def stop_if_late(*operation: object) -> None:
        if time.thread_time() > deadline:
            raise TimeoutError

    pages: list[str] = []
    room = 0
    size = 0
    whole = False
    try:
        with pypdf.apply_configuration(
            zlib_maximum_output_length=_MOST_INFLATED,
            lzw_maximum_output_length=_MOST_INFLATED,
            run_length_maximum_output_length=_MOST_INFLATED,
            brotli_maximum_output_length=_MOST_INFLATED,
            array_based_stream_maximum_output_length=_MOST_INFLATED,
        ):
            reader = pypdf.PdfReader(io.BytesIO(data))
            room = min(MAX_BYTES, len(reader.pages) * _BYTES_PER_PAGE)
            for page in reader.pages[:MAX_PAGES]:
                stop_if_late()
                pages.append(page.extract_text(visitor_operand_before=stop_if_late))
                size += len(pages[-1].encode(errors="replace")) + 2
                if size > room:
                    break
            whole = size <= room and len(pages) == len(reader.pages)
    except Exception:  # pypdf raises errors of every type for a damaged file. The pages before the damage are kept.
        whole = False
    return PdfText(clip_bytes("\n\n".join(pages).strip(), max(room, _BYTES_PER_PAGE)), whole)
