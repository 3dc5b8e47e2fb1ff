"""Makes a picture fit for a model: whole, upright and not too large."""

import io
from dataclasses import dataclass

from PIL import ExifTags, Image, ImageOps

from stead.core import blocks
from stead.files.file import UnreadableFile

MAX_SIDE = 2000
"""What the API takes in a request with many images, which any request may grow into."""
MAX_PIXELS = 80_000_000
_TOO_MANY_PIXELS = f"it unpacks to more than {MAX_PIXELS:,} pixels, which is the limit"


@dataclass(frozen=True)
class Picture:
    data: bytes
    media_type: str
    note: str | None = None
    """What the model should know about how it differs from the file."""


def fitted(data: bytes, media_type: str) -> Picture:
    """The picture as it is if it needs no change, or else scaled and turned."""
    try:
        opened = Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "GIF", "WEBP"))
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise UnreadableFile(_TOO_MANY_PIXELS) from error
    with opened:
        if opened.width * opened.height > MAX_PIXELS:
            raise UnreadableFile(_TOO_MANY_PIXELS)
        width, height = opened.size
        opened.draft(None, (MAX_SIDE, MAX_SIDE))  # A JPEG is then decoded at a fraction of its size.
        opened.load()
        is_turned = opened.getexif().get(ExifTags.Base.Orientation, 1) != 1
        is_large = max(width, height) > MAX_SIDE
        if not (is_turned or is_large or len(data) > blocks.MAX_IMAGE_BYTES or opened.mode == "CMYK"):
            return Picture(data, media_type)
        image = _in_plain_colours(opened)
        image.thumbnail((MAX_SIDE, MAX_SIDE))
        note = None
        if is_large:
            note = f"The image was scaled from {width}x{height} to {image.width}x{image.height} pixels."
        image = ImageOps.exif_transpose(image)
    if media_type != "image/jpeg" and len(lossless := _saved(image, "PNG")) <= blocks.MAX_IMAGE_BYTES:
        return Picture(lossless, "image/png", note)
    on_white = Image.new("RGB", image.size, "white")
    on_white.paste(image, mask=image if image.mode == "RGBA" else None)
    return Picture(_saved(on_white, "JPEG"), "image/jpeg", note)


def _in_plain_colours(image: Image.Image) -> Image.Image:
    """The image in a mode that scales smoothly and that both PNG and JPEG can hold."""
    if image.mode in ("L", "RGB", "RGBA"):
        return image
    if image.mode.startswith("I"):  # Converting would clip 16 bits of grey, and not scale them.
        return image.point(lambda grey: grey / 256).convert("L")
    if image.mode == "1":
        return image.convert("L")
    return image.convert("RGBA" if image.has_transparency_data else "RGB")


def _saved(image: Image.Image, format: str) -> bytes:
    saved = io.BytesIO()
    image.save(saved, format, quality=85)
    return saved.getvalue()
