"""Reads the calls in a reply, and gives tools and calls the names and ids that a server accepts."""

import json
import re
import secrets
from typing import Any

from stead.core.messages import ToolUseBlock
from stead.core.text import digest, json_problem
from stead.model.protocol import Reply

_PORTABLE_NAME = re.compile(r"[a-zA-Z_][a-zA-Z0-9_-]{0,63}")
_STORED_ID = re.compile(r"[a-zA-Z0-9_-]{1,128}")


def add_call(reply: Reply, call: ToolUseBlock, arguments: str, taken: set[str]) -> None:
    """Append a call to the reply, with its arguments parsed and an id that is not among those `taken`."""
    if not _STORED_ID.fullmatch(call["id"]) or call["id"] in taken:
        call["id"] = f"call_{secrets.token_hex(12)}"
    taken.add(call["id"])
    try:
        call["input"] = _parse(arguments, call.get("input", {}))
    except _UnreadableArguments as problem:
        call["input"] = {}
        reply.unreadable[call["id"]] = str(problem)
    reply.blocks.append(call)


def is_whole(arguments: str) -> bool:
    """Whether the text of a call's arguments is a complete JSON object."""
    if not arguments.rstrip().endswith("}"):
        return False
    try:
        json.loads(arguments)
    except (ValueError, RecursionError):
        return False
    return True


def arguments_text(arguments: object) -> str:
    """A call's arguments as JSON text. Some servers send the object itself."""
    if arguments is None:
        return ""
    if isinstance(arguments, str):
        return arguments
    return json.dumps(arguments)


def portable_name(name: str) -> str:
    """A tool's name as every server accepts it. A hash keeps two altered names apart."""
    if _PORTABLE_NAME.fullmatch(name):
        return name
    return f"_{re.sub(r'[^a-zA-Z0-9_-]', '_', name)[:54]}_{digest(name)[:8]}"


class WireIds:
    """The ids under which a transcript's calls are sent. A longer transcript gives its earlier calls the same ones."""

    def __init__(self, accepted: re.Pattern[str]) -> None:
        self._accepted = accepted
        self._sent: set[str] = set()
        self._latest: dict[str, str] = {}

    def of_call(self, stored: str) -> str:
        sent = stored
        while sent in self._sent or not self._accepted.fullmatch(sent):
            sent = digest(sent, len(self._sent))[:9]  # Mistral takes exactly nine letters and digits.
        self._sent.add(sent)
        self._latest[stored] = sent
        return sent

    def of_result(self, stored: str) -> str:
        return self._latest[stored]


class _UnreadableArguments(Exception):
    """Says why a call's arguments cannot be kept."""


def _parse(text: str, if_blank: object) -> dict[str, Any]:
    try:
        arguments = json.loads(text) if text.strip() else if_blank
    except (ValueError, RecursionError) as error:
        raise _UnreadableArguments("the arguments are not valid JSON") from error
    if not isinstance(arguments, dict):
        raise _UnreadableArguments("the arguments are not a JSON object")
    if problem := json_problem(arguments):
        raise _UnreadableArguments(problem)
    return arguments
