"""Masks personal data and credentials in the trace, spans, logs and Temporal's history."""

import re
from collections.abc import Iterable
from typing import Any

from stead.core.text import clip_bytes, visible

_SENSITIVE = (
    r"pass(?:word|wd|phrase)|secret|(?:api|access|private)[_ -]?key|(?:access|auth|refresh|api)[_ -]?token|cvv|cvc"
)
_ACCOUNT = r"(?:account|acct|routing)[_ -]?(?:number|no\.?|#)|iban|ssn|card[_ -]?number"
_GIVEN = r"""(?:\\?["'])?\s{0,3}(?:[:=]|\bis\b)\s{0,3}(?:\\?["'])?"""

_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){0,8}\.[^\W\d_]{2,63}\b")
_TOKEN = re.compile(
    r"\b(?:(?:sk|pk|rk|gh[pousr]|github_pat|xox[abp]|stead|whsec)[-_][\w-]{16,}|A[KS]IA[0-9A-Z]{16}\b"
    r"|eyJ[\w-]{8,2000}\.[\w-]{8,}\.[\w-]{8,}|(?:Bearer|Basic) (?=[\w.~+/=-]{0,200}[\d=])[\w.~+/=-]{16,})"
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*(?:-----END [A-Z ]*-----)?|(?<=://)[^\s/:@]{1,200}:[^\s/@]{1,200}(?=@)"
)
_LABELLED_SECRET = re.compile(rf"""((?:{_SENSITIVE}){_GIVEN})(?!\[)[^\s"'\\,&)]{{3,}}""", re.IGNORECASE)
_LABELLED_ACCOUNT = re.compile(rf"((?:{_ACCOUNT})(?:{_GIVEN}| ))\d[\d -]{{4,30}}\d", re.IGNORECASE)
_SENSITIVE_KEY = re.compile(
    rf"(?:^|[_-])(?:{_SENSITIVE}|{_ACCOUNT}|authorization|phone(?:[_-]?number)?)$", re.IGNORECASE
)
_IBAN = re.compile(r"\b[A-Z]{2}\d{2}(?: ?[A-Z0-9]{4}){2,7}(?: ?[A-Z0-9]{1,3})?\b")
_CARD = re.compile(r"(?<![\w.-])[2-6](?:\d{12,18}|\d{3}(?:[ -]\d{4}){3}|\d{3}[ -]\d{6}[ -]\d{5})(?![\w-])")
_SSN = re.compile(r"(?<![\w-])\d{3}-\d{2}-\d{4}(?![\w-])")
_PHONE = re.compile(
    r"(?<![\w.-])(?:\+[1-9](?:[ ()-]{0,2}\d){7,14}|\(\d{3}\) ?\d{3}[ -]\d{4}|\d{3}([.-])\d{3}\1\d{4})(?![\w-]|\.\d)"
)

_added: list[re.Pattern[str]] = []


def set_patterns(patterns: Iterable[re.Pattern[str]]) -> None:
    """The operator's own patterns. Like the configuration of logging, they hold for the whole process."""
    _added[:] = patterns


def redact(text: str) -> str:
    for pattern in _added:
        text = pattern.sub("[redacted]", text)
    text = _LABELLED_SECRET.sub(r"\1[credential]", _TOKEN.sub("[credential]", text))
    if "@" in text:
        text = _EMAIL.sub("[email]", text)
    text = _IBAN.sub(lambda found: "[account]" if _is_iban(found[0]) else found[0], text)
    text = _CARD.sub(lambda found: "[card]" if _passes_luhn(found[0]) else found[0], text)
    text = _SSN.sub("[account]", _LABELLED_ACCOUNT.sub(r"\1[account]", text))
    return _PHONE.sub("[phone]", text)


def redact_json(value: Any) -> Any:
    """A value is also masked when its name gives it away."""
    if isinstance(value, dict):
        return {
            redact(key): "[redacted]" if item and _SENSITIVE_KEY.search(key) else redact_json(item)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [redact_json(item) for item in value]
    if isinstance(value, int) and value >= 10**12 and redact(str(value)) != str(value):
        return redact(str(value))
    return redact(value) if isinstance(value, str) else value


def preview(text: str, limit: int = 200) -> str:
    """One short, redacted line. `limit` is in bytes, as Temporal's limits are."""
    return clip_bytes(visible(" ".join(redact(text[: limit * 4]).split())), limit)


def _passes_luhn(number: str) -> bool:
    digits = [int(char) for char in reversed(number) if char.isdigit()]
    return sum(sum(divmod(digit * (1 + place % 2), 10)) for place, digit in enumerate(digits)) % 10 == 0


def _is_iban(text: str) -> bool:
    packed = text.replace(" ", "")
    return int("".join(str(int(char, 36)) for char in packed[4:] + packed[:4])) % 97 == 1
