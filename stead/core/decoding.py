"""Turns bytes into text."""


def decode(data: bytes, charset: str | None = None) -> str:
    """Text as people save it: with a BOM, in UTF-8, UTF-16 or Windows-1252, with any line ends.

    Any other encoding has to be named. Raises ValueError when the text is not in the one named.
    """
    if charset:
        try:
            words = data.decode(charset).removeprefix("\ufeff")
        except (LookupError, UnicodeError) as error:
            raise ValueError(f"it cannot be read in the charset {charset!r}") from error
    elif data[:2] in (b"\xff\xfe", b"\xfe\xff"):
        words = data.decode("utf-32" if data[:4] == b"\xff\xfe\0\0" else "utf-16", errors="replace")
    elif len(data) >= 4 and data[:4].count(0) == 2 and (data[0] == data[2] == 0 or data[1] == data[3] == 0):
        words = data.decode("utf-16-be" if data[0] == 0 else "utf-16-le", errors="replace")
    else:
        try:
            words = data.decode("utf-8-sig")
        except UnicodeDecodeError:
            words = data.decode("cp1252", errors="replace")
    return words.replace("\r\n", "\n").replace("\r", "\n")
