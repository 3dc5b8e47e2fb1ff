"""Finds which of a call's values came from outsiders. It is a hint for the reviewer: a model can reword a value."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from stead.core import blocks
from stead.core.messages import Message
from stead.core.text import dumps

_OPENING_TAG = re.compile(r"<(untrusted-[0-9a-f]{16}) [^\n]{0,1000}\n")
_CLOSING_TAG = re.compile(r"\n</(untrusted-[0-9a-f]{16})>")
_MOST_VALUES = 100
_LONGEST_WORD = 200
"""A longer value is looked for without regard to word boundaries, which cannot matter for it."""


@dataclass(frozen=True)
class _TrustedText:
    text: str
    echoes: str = ""
    """The arguments of the call that returned the text. A value that only echoes them is not made trusted by it."""


def only_untrusted(arguments: dict[str, Any], messages: list[Message], instructions: str) -> list[str]:
    """The paths of the values that occur in untrusted text, and nowhere that is trusted."""
    untrusted, trusted = _split_by_trust(messages, instructions)
    values = ((path, value) for path, value in _leaves(arguments, "") if len(value) >= 2)
    marked = []
    for path, value in islice(values, _MOST_VALUES):
        search = _Search(value)
        if not any(search.finds(text) for text in untrusted):
            continue
        if not any(search.finds(each.text) and not search.finds(each.echoes) for each in trusted):
            marked.append(path)
    return marked


def _split_by_trust(messages: list[Message], instructions: str) -> tuple[list[str], list[_TrustedText]]:
    untrusted: list[str] = []
    trusted = [_TrustedText(instructions.casefold())]
    arguments_by_call: dict[str, str] = {}
    for message in messages:
        for block in message["content"]:
            if block["type"] == "tool_use":
                arguments_by_call[block["id"]] = dumps(block["input"]).casefold()
            elif message["role"] == "user":
                is_error = False
                echoes = ""
                if block["type"] == "tool_result":
                    is_error = block.get("is_error", False)
                    echoes = arguments_by_call.get(block["tool_use_id"], "")
                for text in blocks.texts(blocks.walk([block])):
                    fenced, unfenced = _split_fences(text)
                    untrusted += [each.casefold() for each in fenced]
                    # Errors and Stead's notices repeat what the model said, so they make no value trusted.
                    if not (is_error or text.startswith("[Stead]")):
                        trusted.append(_TrustedText(unfenced.casefold(), echoes))
    return untrusted, trusted


def _split_fences(text: str) -> tuple[list[str], str]:
    """The texts inside fences, and the rest. An opening tag with no closing one costs no search."""
    last_closing = {found[1]: found.start() for found in _CLOSING_TAG.finditer(text)}
    fenced = []
    rest = []
    done = 0
    for opening in _OPENING_TAG.finditer(text):
        if opening.start() < done or last_closing.get(opening[1], -1) < opening.end():
            continue
        closing_tag = f"\n</{opening[1]}>"
        end = text.index(closing_tag, opening.end())
        rest.append(text[done : opening.start()])
        fenced.append(text[opening.end() : end])
        done = end + len(closing_tag)
    return fenced, "".join([*rest, text[done:]])


class _Search:
    """Looks for a value as a whole word, written plainly or inside JSON."""

    def __init__(self, value: str) -> None:
        self._patterns = {form: _whole_word(form) for form in (value, dumps(value)[1:-1])}

    def finds(self, text: str) -> bool:
        return any(
            form in text and (pattern is None or pattern.search(text)) for form, pattern in self._patterns.items()
        )


def _whole_word(form: str) -> re.Pattern[str] | None:
    """Compile a pattern that finds a value as a whole word. None for a value too long to need one.

    The value comes first and its left boundary is checked last, so that `re` can skip from match to match.
    """
    if len(form) > _LONGEST_WORD:
        return None
    itself = f".{{{len(form)}}}"
    return re.compile(rf"{re.escape(form)}(?!\w)(?:(?<!\w{itself})|(?<=\\[nt]{itself}))", re.DOTALL)


def _leaves(value: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(item, f"{path}.{key}" if path else key)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _leaves(item, f"{path}[{index}]")
    elif isinstance(value, str):
        yield path, value.strip().casefold()
    elif isinstance(value, int | float) and not isinstance(value, bool):
        yield path, str(value).removesuffix(".0")
