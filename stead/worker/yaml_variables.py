"""`${VAR}` in an agents file: filling it in, and telling whether its value is a secret."""

import json
import os
import re
from typing import Any

from stead.tools.credentials import CREDENTIAL, SWITCH, in_urls
from stead.yaml_file import Document, Place

_SHOWN_TO_THE_MODEL = ("instructions", "scope", "about", "description", "rubric")
_ALWAYS_TEXT = {
    *("name", "model", "url", "command", "env", "headers", "oauth", "setup"),
    *("allow", "include", "folder", "mounts", "prefix", "pin", "reviewers"),
    *("group", "escalate_to", "why", "fallback", "summary", "risk", "secrets", "user_secrets"),
}
_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}")
_WITHOUT_BRACES = re.compile(r"(?:\w+ )?\$([A-Z_][A-Z0-9_]*)")
_LITERAL = re.compile(r"true|false|(0|[1-9][0-9]{0,17})(\.[0-9]+)?")
_SMALL_NUMBER = re.compile(r"[0-9]{1,5}(\.[0-9]{1,3})?")
_HOST = re.compile(r"[a-z0-9*-]+(\.[a-z0-9-]+)+(:[0-9]+)?")
_PLAIN_NAME = re.compile(
    r"(.*_)?(TZ|TIMEZONE|ZONE|LANG|LANGUAGE|LOCALE|HOST|HOSTNAME|PORT|REGION|LEVEL|MODE|MODEL|DIR|FOLDER|VERSION)",
    re.IGNORECASE,
)


def expand(document: Document, place: Place, value: Any, secrets: list[str], before: Any = "") -> Any:
    """Fill in every variable but those in text for the prompt, and add to `secrets`.

    `before` is the item before this one in a list, which in a command is the flag that names it.
    """
    if isinstance(value, dict):
        return {key: expand(document, [*place, key], item, secrets) for key, item in value.items()}
    if isinstance(value, list):
        items = []
        previous = ""
        for index, item in enumerate(value):
            items.append(expand(document, [*place, index], item, secrets, previous))
            previous = item
        return items
    if not isinstance(value, str) or place[-1] in _SHOWN_TO_THE_MODEL:
        return value
    if {"env", "headers"} & set(place) and (bare := _WITHOUT_BRACES.fullmatch(value)):
        raise document.mistake(place, f"a variable needs braces, as in ${{{bare[1]}}}.")

    def filled(found: re.Match[str]) -> str:
        escaped, name, default = found.groups()
        if escaped:
            return found[0][1:]
        if not (given := os.environ.get(name)):
            if default is None:
                raise document.mistake(place, f"the environment variable {name} is not set. Export it for the worker.")
            return default
        flag = before if str(before).startswith("-") else ""
        if _is_secret(name, given, place, f"{flag} {_VARIABLE.sub('0', value[: found.start()])}"):
            secrets.append(given)
        secrets.extend(in_urls(given))
        return given

    text = _VARIABLE.sub(filled, value)
    # A value that is one variable may stand for a number or a switch.
    if _VARIABLE.fullmatch(value) and _LITERAL.fullmatch(text) and not _ALWAYS_TEXT & set(place):
        return json.loads(text)
    return text


def _is_secret(name: str, value: str, place: Place, lead: str) -> bool:
    """Whether a variable's value should be masked. `lead` is the text before it, such as a flag.

    When in doubt, it is. But masking `true` or a time zone would spoil every result that holds one.
    """
    if SWITCH.fullmatch(value) or (value.startswith("/") and os.path.exists(value)):
        return False
    if CREDENTIAL.search(f"{name} {place[-1]} {lead}"):
        return True
    allowed_host = "allow" in place and _HOST.fullmatch(value)
    return not (_PLAIN_NAME.fullmatch(name) or _SMALL_NUMBER.fullmatch(value) or allowed_host)
