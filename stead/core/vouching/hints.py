"""Finds which of a call's values came from outsiders. It is a hint for the reviewer: a model can reword a value."""

import re
from collections.abc import Sequence
from itertools import islice
from typing import Any

from stead.core import blocks
from stead.core.messages import Message
from stead.core.origins import Origin, Source
from stead.core.text import dumps
from stead.core.vouching.echoes import ModelWords
from stead.core.vouching.values import leaves

_MOST_VALUES = 100
_LONGEST_WORD = 200
"""A longer value is looked for without regard to word boundaries, which cannot matter for it."""


def only_untrusted(arguments: dict[str, Any], origins: Sequence[Origin]) -> list[str]:
    """The paths of the values that occur in untrusted text, and nowhere that is trusted."""
    untrusted = [_searchable(origin) for origin in origins if origin.kind == "untrusted"]
    trusted = [(_searchable(origin), ModelWords(origin.arguments)) for origin in origins if origin.kind != "untrusted"]
    values = (leaf for leaf in leaves(arguments) if not leaf.is_key and _is_telling(leaf.text.strip()))
    marked = []
    for leaf in islice(values, _MOST_VALUES):
        value = leaf.text.strip().casefold()
        search = _Search(value)
        if not any(search.finds(text) for text in untrusted):
            continue
        if not any(search.finds(text) and not given.hold(value) for text, given in trusted):
            marked.append(leaf.path)
    return marked


def _searchable(origin: Origin) -> str:
    return "\n".join(origin.texts).casefold()


def _is_telling(value: str) -> bool:
    return len(value) >= 2 and value not in ("true", "false")


def from_transcript(messages: Sequence[Message]) -> list[Origin]:
    """Stand-ins for the origins of a conversation that began before they were recorded. None of them vouches."""
    found = []
    source = Source("the transcript")
    given = {
        block["id"]: block["input"] for each in messages for block in each["content"] if block["type"] == "tool_use"
    }
    for block in (block for each in messages if each["role"] == "user" for block in each["content"]):
        arguments = given.get(block["tool_use_id"], {}) if block["type"] == "tool_result" else {}
        for text in blocks.texts(blocks.walk([block])):
            if text.startswith("<untrusted-"):
                found.append(Origin("untrusted", source, [text.partition("\n")[2]]))
            elif not (block.get("is_error") or text.startswith("[Stead]")):
                found.append(Origin("context", source, [text], arguments))
    return found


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
