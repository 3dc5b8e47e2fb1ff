"""Masks personal data and credentials in the trace, spans, logs and Temporal's history."""

import re
from collections.abc import Iterable
from typing import Any

from stead.core.text import clip_bytes, visible

_SECRET = r"pass(?:word|wd|phrase)|secret(?:[_ -]?key)?|(?:api|access|private)[_ -]?key|token|authorization|cvv|cvc"
_ACCOUNT = r"(?:account|acct|routing)[_ -]?(?:number|no\.?|#)|iban|ssn|card[_ -]?number"
_TELEPHONE = r"(?:phone|mobile)(?:[_ -]?number)?"
_QUOTE = r"""\\?["']"""
_GIVEN = rf"(?:{_QUOTE})?\s{{0,3}}[:=]\s{{0,3}}"

_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*(?:-----END [A-Z ]*-----)?")
_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){0,8}\.[^\W\d_]{2,63}\b")
_TOKEN = re.compile(
    r"\b(?:(?:sk|pk|rk|gh[pousr]|github_pat|xox[abp]|stead|whsec)[-_][\w-]{16,}|A[KS]IA[0-9A-Z]{16}\b|AIza[\w-]{35}"
    r"|eyJ[\w-]{8,2000}\.[\w-]{8,}\.[\w-]{8,}|(?:Bearer|Basic|Token) (?=[\w.~+/=-]{0,200}[\d=])[\w.~+/=-]{16,})"
    r"|(?<=://)[^\s/:@]{0,200}:[^\s/@]{1,200}(?=@)"
)
# After "is", only a value with a digit counts: "the password is incorrect" gives nothing away.
_LABELLED_SECRET = re.compile(
    rf"""((?:{_SECRET})(?:{_GIVEN}({_QUOTE})?| is (?=\S{{0,40}}\d)))(?!\[)"""
    r"""(?(2)[^"'\\\n]{3,200}|[^\s"'\\,&)]{3,})""",
    re.IGNORECASE,
)
_LABELLED_NUMBER = re.compile(
    rf"((?:{_ACCOUNT}|({_TELEPHONE}))(?:{_GIVEN}(?:{_QUOTE})?| is | ))[+(]?\d[\d ().-]{{4,30}}\d", re.IGNORECASE
)
_SENSITIVE_NAME = re.compile(rf"(?:^|[_-]|(?<=[a-z])(?=[A-Z]))(?i:{_SECRET}|{_ACCOUNT}|{_TELEPHONE})$")
_IBAN = re.compile(r"\b[A-Z]{2}\d{2}(?: ?[A-Z0-9]{4}){2,7}(?: ?[A-Z0-9]{1,3})?\b")
_CARD = re.compile(r"(?<![\w-])(?<!\d\.)[2-6](?:\d{12,18}|\d{3}(?:[ -]\d{4}){3}|\d{3}[ -]\d{6}[ -]\d{5})(?![\w-])")
_SSN = re.compile(r"(?<![\w-])\d{3}-\d{2}-\d{4}(?![\w-])")
_PHONE = re.compile(
    r"(?<![\w.-])(?:\+[1-9](?:[ ()-]{0,2}\d){7,14}"
    r"|(?:1[ .-])?(?:\(\d{3}\) ?\d{3}[ -]\d{4}|[2-9]\d\d([ .-])\d{3}\1\d{4}))"
    r"(?![\w-]|\.\d)"
)
_TOKEN_SIGN = re.compile(r"[-_][\w-]{16}|://|[ABTe](?:[KS]IA|Iza|yJ|earer |asic |oken )")
_SECRET_SIGNS = ("pass", "secret", "key", "token", "authorization", "cvv", "cvc")
_IBAN_SIGN = re.compile(r"[A-Z]{2}\d\d")
_NUMBER_SIGN = re.compile(r"\d[\d ().-]{5}")
_NUMBER_LABEL_SIGNS = ("acc", "routing", "iban", "ssn", "card", "phone", "mobile")
_ESCAPE = re.compile(r"(\\[nrt])")
# Nothing that is masked has, in its middle, a line break, a wide stop, or a word with a small letter and no digit.
_SETTLED = re.compile(
    r"[\n\u3001\u3002\uff01\uff0c\uff1f]|(?<!\S)(?=\S*?[^\W\dA-Z_])[^\s\d]+(?<!Bearer)(?<!Basic)(?<!Token)\s"
)
_CONTEXT = 300

_operator_patterns: list[re.Pattern[str]] = []


def set_patterns(patterns: Iterable[re.Pattern[str]]) -> None:
    """Set the operator's own patterns. Like the configuration of logging, they hold for the whole process."""
    _operator_patterns[:] = patterns


def redact(text: str) -> str:
    for pattern in _operator_patterns:
        text = pattern.sub("[redacted]", text)
    # In JSON a line break is the two characters \n, whose letter would seem to be part of the next word.
    return "".join(map(_redact_line, _ESCAPE.split(_PRIVATE_KEY.sub("[credential]", text))))


class StreamingRedactor:
    """Redacts a text that arrives in parts. Its end is held back for as long as it could become something to mask."""

    def __init__(self) -> None:
        self._context = ""
        """The end of what has been shown, unredacted."""
        self._held = ""

    def add(self, part: str) -> str:
        """Take the next part, and return the redacted text that can now be shown."""
        self._held += part
        if "-----BEGIN" in self._held:
            return ""
        cut = _settled_length(self._held)
        settled = self._context + self._held[:cut]
        before = redact(self._context)
        after = redact(settled)
        if not after.startswith(before):
            return ""
        self._context = settled[-_CONTEXT:]
        self._held = self._held[cut:]
        return after[len(before) :]


def _settled_length(text: str) -> int:
    """How much of a text's start is redacted the same way whatever follows it."""
    if _operator_patterns:  # The operator's patterns may span any words.
        return text.rfind("\n") + 1
    return max((found.end() for found in _SETTLED.finditer(text)), default=0)


def redact_json(value: Any) -> Any:
    """Redact a JSON value's keys and texts. A field with a sensitive name, such as `password`, is masked whole."""
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, dict):
        masked: dict[str, Any] = {}
        for key, item in value.items():
            name = redact(key)
            if name in masked:  # Two keys can be redacted to the same name.
                name = f"{name} {len(masked)}"
            if item and item is not True and _SENSITIVE_NAME.search(key):
                masked[name] = "[redacted]"
            else:
                masked[name] = redact_json(item)
        return masked
    if isinstance(value, list):
        return [redact_json(item) for item in value]
    if isinstance(value, int) and value >= 10**12 and redact(str(value)) != str(value):
        return redact(str(value))
    return value


def _redact_line(text: str) -> str:
    """Apply the built-in patterns. Each runs only if the text has a sign of it, which is far quicker to look for."""
    if len(text) < 4:
        return text
    if _TOKEN_SIGN.search(text):
        text = _TOKEN.sub("[credential]", text)
    if _has_any(text, _SECRET_SIGNS):
        text = _LABELLED_SECRET.sub(r"\1[credential]", text)
    if "@" in text:
        text = _EMAIL.sub("[email]", text)
    if _IBAN_SIGN.search(text):
        text = _IBAN.sub(_mask_iban, text)
    if not _NUMBER_SIGN.search(text):
        return text
    text = _CARD.sub(_mask_card, text)
    if _has_any(text, _NUMBER_LABEL_SIGNS):
        text = _LABELLED_NUMBER.sub(_mask_labelled_number, text)
    return _PHONE.sub("[phone]", _SSN.sub("[account]", text))


def _has_any(text: str, words: tuple[str, ...]) -> bool:
    # Beyond ASCII, a pattern and `lower` disagree about which letters are the same.
    lowered = text.lower()
    return not text.isascii() or any(word in lowered for word in words)


def _mask_card(found: re.Match[str]) -> str:
    return "[card]" if _passes_luhn(found[0]) else found[0]


def _mask_labelled_number(found: re.Match[str]) -> str:
    label, telephone_label = found.groups()
    if telephone_label:
        return f"{label}[phone]"
    return f"{label}[account]"


def _mask_iban(found: re.Match[str]) -> str:
    """Mask a match whose checksum holds. The pattern may have taken a next word, such as EUR, for the last group."""
    for number in (found[0], found[0].rpartition(" ")[0]):
        if number and _is_iban(number):
            return "[account]" + found[0][len(number) :]
    return found[0]


def preview(text: str, limit: int = 200) -> str:
    """Return the start of a text as one redacted line. `limit` is in bytes, as Temporal's limits are."""
    one_line = " ".join(redact(text[: limit * 4]).split())
    return clip_bytes(visible(one_line), limit)


def _passes_luhn(number: str) -> bool:
    digits = [int(char) for char in reversed(number) if char.isdigit()]
    total = sum(digits[::2])
    for digit in digits[1::2]:
        tens, ones = divmod(digit * 2, 10)
        total += tens + ones
    return total % 10 == 0


def _is_iban(text: str) -> bool:
    packed = text.replace(" ", "")
    rotated = packed[4:] + packed[:4]
    digits = "".join(str(int(char, 36)) for char in rotated)
    return int(digits) % 97 == 1
