"""Masks personal data and credentials in the previews that go to Temporal."""

import re

from stead.core.text import clip_bytes, visible

_EMAIL = re.compile(r"[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63})+")
_CREDENTIAL = re.compile(r"\b(?:sk|pk|rk|ghp|gho|xox[abp]|stead|whsec)[-_][\w-]{16,}|\bBearer [\w.~+/=-]{16,}")
_CARD = re.compile(r"(?<![\w.-])\d(?:[ -]?\d){12,18}(?![\w-])")
_PHONE = re.compile(r"(?<![\w.])(?:\+\d(?:[ .()-]{0,2}\d){7,14}|\(\d{3}\) ?\d{3}-\d{4}|\d{3}-\d{3}-\d{4})(?![\w-])")


def redact(text: str) -> str:
    text = _CREDENTIAL.sub("[credential]", text)
    text = _EMAIL.sub("[email]", text)
    text = _CARD.sub(lambda found: "[card]" if _passes_luhn(found[0]) else found[0], text)
    return _PHONE.sub("[phone]", text)


def preview(text: str, limit: int = 200) -> str:
    """One short, redacted line. `limit` is in bytes, as Temporal's limits are."""
    return clip_bytes(visible(redact(" ".join(text[: limit * 4].split()))), limit)


def _passes_luhn(number: str) -> bool:
    digits = [int(char) for char in reversed(number) if char.isdigit()]
    return sum(sum(divmod(digit * (1 + place % 2), 10)) for place, digit in enumerate(digits)) % 10 == 0
