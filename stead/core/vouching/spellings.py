"""Undoes the common ways of writing a text so that it does not look like itself."""

import base64
import html
import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from itertools import zip_longest
from urllib.parse import unquote

_ROUNDS = 3
_ESCAPE = re.compile(r"(?<!\\)\\++(?:u\{?([0-9a-fA-F]{4})\}?|x([0-9a-fA-F]{2})|([^\w\s\\]))")
_PUNYCODE = re.compile(r"xn--([a-z0-9-]{1,59})", re.IGNORECASE)
_NOT_ASCII = re.compile(r"[^\x00-\x7f]|[\x00-\x08\x0e-\x1f\x7f]")
_DOTS = "\u00b7\u2219\u22c5\u3002\u0701\u0702\ua4f8\ua60e\U00010a50"
_FILLERS = "\u115f\u1160\u3164\uffa0\u2800"
_LOOK_ALIKES = str.maketrans(
    "\u0430\u0432\u0441\u0501\u0435\u04bb\u043d\u0456\u0458\u043a\u04cf\u043c\u043e\u0440\u051b\u0455\u0442\u051d\u0445\u0443"
    "\u03b1\u03b2\u03b5\u03b9\u03ba\u03bf\u03c1\u03c4\u03c5\u03bd\u03c7\u03b3\u03b6\u0131\u0251\u0261",
    "abcdehhijklmopqstwxyabeikoptuvxyziag",
)
_STRETCH = 6
"""Among bytes that are not text, a shorter stretch of text is there by chance."""
_MAY_HAVE_A_PREFIX = 12


def _from_base64(run: str) -> bytes:
    return base64.b64decode(run + "A" * (-len(run) % 4), altchars=b"-_")


def _from_base32(run: str) -> bytes:
    return base64.b32decode(run + "A" * (-len(run) % 8), casefold=True)


def _from_hexadecimal(run: str) -> bytes:
    digits = re.sub("0x|[ :,]", "", run)
    return bytes.fromhex(digits + "0" * (len(digits) % 2))


def _from_codes(run: str) -> bytes:
    return bytes(map(int, run.replace(",", " ").split()))


_ENCODINGS: list[tuple[re.Pattern[str], Callable[[str], bytes], int]] = [
    (re.compile(r"[A-Za-z0-9+/_-]{4,}"), _from_base64, 4),
    (re.compile(r"[A-Z2-7]{8,}|[a-z2-7]{8,}"), _from_base32, 8),
    (re.compile(r"[0-9A-Fa-f]{6,}"), _from_hexadecimal, 2),
    (re.compile(r"(?:\b(?:0x)?[0-9A-Fa-f]{2}\b[ :,]{0,2}){3,}+"), _from_hexadecimal, 1),
    (re.compile(r"(?:\b[0-9]{2,3}\b[ ,]{0,2}){4,}+"), _from_codes, 1),
]
"""Each with the size of its groups, since what stands before it in a run shifts them."""


def plain(text: str) -> str:
    """The text without escapes, accents or invisible characters, and with ordinary letters and digits for others."""
    for _ in range(_ROUNDS):
        before = text
        text = _PUNYCODE.sub(_from_punycode, text)
        text = _NOT_ASCII.sub(lambda found: _plain_letters(found[0]), text)
        text = _ESCAPE.sub(_unescaped, unquote(text))
        with suppress(ValueError):  # A character's number with thousands of digits.
            text = html.unescape(text)
        if text == before:
            break
    return text


def first_escape(text: str) -> int | None:
    """Where an escape is left in what `plain` returned, because it was nested too deep to undo."""
    return next((at for at, (one, other) in enumerate(zip_longest(text, plain(text))) if one != other), None)


def as_latin(text: str) -> str:
    """The text in lower case, with Latin letters for the Cyrillic and Greek ones that look like them."""
    return text.casefold().translate(_LOOK_ALIKES)


def _from_punycode(found: re.Match[str]) -> str:
    try:
        return found[1].encode().decode("punycode")
    except ValueError:
        return found[0]


@lru_cache(maxsize=4096)
def _plain_letters(character: str) -> str:
    """One character at a time, since normalising a run of accents takes quadratic time and holds the interpreter."""
    return "".join(map(_plain_character, unicodedata.normalize("NFKD", character)))


def _plain_character(character: str) -> str:
    if character in _DOTS:
        return "."
    if character in _FILLERS or unicodedata.category(character) in ("Cc", "Cf", "Mn", "Me"):
        return ""
    return str(unicodedata.decimal(character, character))


def _unescaped(found: re.Match[str]) -> str:
    return found[3] or chr(int(found[1] or found[2], 16))


def decoded(text: str) -> str:
    """Whatever in the text is readable as base64, base32, hexadecimal or character codes."""
    found = []
    for pattern, decode, group in _ENCODINGS:
        for run in dict.fromkeys(pattern.findall(text)):
            for start in range(group if len(run) >= _MAY_HAVE_A_PREFIX else 1):
                with suppress(ValueError):
                    found += _readable(decode(run[start:]))
    return plain(" ".join(found))


def _readable(data: bytes) -> list[str]:
    stretches = data.rstrip(b"\0").decode(errors="replace").strip().split("\ufffd")
    if len(stretches) == 1 and stretches[0].isprintable():
        return stretches
    return [stretch for stretch in stretches if len(stretch) >= _STRETCH]
