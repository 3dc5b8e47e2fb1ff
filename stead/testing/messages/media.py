"""The limits on a request's images and PDFs. One that cannot be read passes, so that a test may use a few bytes."""

import base64
import io

from stead.testing.errors import Json, Refused

MAX_PIXELS = 8_000
MANY_IMAGES = 20
MAX_PIXELS_AMONG_MANY = 2_000
MAX_PAGES = 600
SMALL_WINDOW = 200_000
MAX_PAGES_IN_SMALL_WINDOW = 100


def longest_side(source: Json) -> int:
    if source["type"] != "base64":
        return 0
    from PIL import Image

    try:
        with Image.open(io.BytesIO(base64.b64decode(source["data"]))) as image:
            return max(image.size)
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        return MAX_PIXELS + 1
    except (OSError, ValueError):
        return 0


def count_pages(source: Json) -> int:
    if source["type"] != "base64":
        return 0
    import pypdf

    try:
        return len(pypdf.PdfReader(io.BytesIO(base64.b64decode(source["data"])), strict=True).pages)
    except (pypdf.errors.PyPdfError, ValueError):
        return 0


def check_media(image_sides: list[int], pages: int, context_window: int) -> None:
    longest = max(image_sides, default=0)
    if longest > MAX_PIXELS:
        raise Refused(f"At least one of the image dimensions exceed max allowed size: {MAX_PIXELS} pixels")
    if len(image_sides) > MANY_IMAGES and longest > MAX_PIXELS_AMONG_MANY:
        raise Refused(
            "At least one of the image dimensions exceed max allowed size for many-image requests: "
            f"{MAX_PIXELS_AMONG_MANY} pixels"
        )
    max_pages = MAX_PAGES if context_window > SMALL_WINDOW else MAX_PAGES_IN_SMALL_WINDOW
    if pages > max_pages:
        raise Refused(f"A maximum of {max_pages} PDF pages may be provided.")
