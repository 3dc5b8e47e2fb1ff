"""Telling which of a toolset's settings are credentials, so that they can be masked."""

import re
from collections.abc import Iterable, Mapping
from urllib.parse import unquote

CREDENTIAL = re.compile(r"key|token|secret|pass|credential|auth(?!or(?!i))|cookie|jwt|bearer|_(pwd?|pin|pat)\b", re.I)
"""Found in a name that suggests a credential."""
SWITCH = re.compile(r"true|false|yes|no|on|off|none|null", re.IGNORECASE)
"""A value that is no credential, whatever it is called."""
PLACEHOLDER = re.compile(r"(?<!\$)\{([A-Za-z_][A-Za-z0-9_]*)\}")
"""In a header, `{NAME}` stands for a secret of the run's tenant or user."""

# In a variable's name these are mostly something else, as in XDG_SESSION_TYPE.
_HEADER = re.compile(f"{CREDENTIAL.pattern}|session|sign", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^\s/:]*:([^\s/]+)@")


def in_settings(named: Iterable[tuple[str, str]], suggestive: re.Pattern[str] = CREDENTIAL) -> list[str]:
    """List the values whose names suggest a credential."""
    values = [value for name, value in named if suggestive.search(name) and not SWITCH.fullmatch(value)]
    # A server may echo the token without the "Bearer" before it.
    tokens = [found[1] for value in values if (found := re.fullmatch(r"[\w-]+ +(.+)", value))]
    return list(dict.fromkeys(filter(None, [*values, *tokens])))


def in_headers(headers: Mapping[str, str]) -> list[str]:
    """List the credentials that are written out in headers, each whole and by its last word."""
    written_out = [(name, value) for name, value in headers.items() if not PLACEHOLDER.search(value)]
    values = in_settings(written_out, _HEADER)
    last_words = [value.rpartition(" ")[2] for value in values]
    return list(dict.fromkeys(filter(None, [*values, *last_words])))


def in_urls(text: str) -> list[str]:
    """The password of each URL in a text, as written and as meant."""
    return [form for found in _URL_PASSWORD.findall(text) for form in dict.fromkeys([found, unquote(found)])]
