"""Turns bytes into text."""

import json


def decode(data: bytes, charset: str | None = None) -> str:
    """Read a text file as people save it, and make every line end a plain newline.

    Any encoding that `decode_unlabelled` does not know has to be named. Raises ValueError when the text is not in the
    one named.
    """
    if charset:
        try:
            text = data.decode(charset).removeprefix("\ufeff")
        except (LookupError, UnicodeError) as error:
            raise ValueError(f"it cannot be read in the charset {charset!r}") from error
    else:
        text = decode_unlabelled(data)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def decode_unlabelled(data: bytes) -> str:
    """Read bytes as UTF-8, UTF-16 or UTF-32, with or without a BOM, or else as Windows-1252. It never fails.

    The first encoding that fits all the bytes wins. Statistical detectors are of no use here: they misread short texts.
    """
    if not data:  # The library would log a warning.
        return ""
    # Imported here, since it takes a tenth of a second and most commands read no file.
    from bs4.dammit import UnicodeDammit

    # `detect_encoding` tells the UTFs apart by their zero bytes. Latin-1 fits any bytes, which keeps the library from
    # going on to whichever statistical detector happens to be installed.
    encodings = [json.detect_encoding(data), "windows-1252", "latin-1"]
    return UnicodeDammit(data, user_encodings=encodings).unicode_markup or ""
