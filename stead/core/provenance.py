"""Which of a call's values came from outsiders. A hint for the reviewer: a model can reword a value."""

import re
from collections.abc import Iterator
from typing import Any

from stead.core.text import dumps

_FENCED = re.compile(r"<(untrusted-[0-9a-f]{16}) [^\n]*\n(.*?)\n</\1>", re.DOTALL)
_MOST_VALUES = 100


def only_untrusted(arguments: dict[str, Any], messages: list[dict[str, Any]], instructions: str) -> list[str]:
    """The paths of the values that occur in untrusted text, and nowhere that is trusted."""
    outside: list[str] = []
    inside = [(instructions.casefold(), "")]
    asked: dict[str, str] = {}
    for message in messages:
        for block in message["content"]:
            if block["type"] == "tool_use":
                asked[block["id"]] = dumps(block["input"]).casefold()
            elif message["role"] == "user":
                for text in (part.get("text", "") for part in block.get("content", [block])):
                    outside += [found[2].casefold() for found in _FENCED.finditer(text)]
                    # Errors and Stead's notices repeat what the model said, so they vouch for nothing.
                    if not (block.get("is_error") or text.startswith("[Stead]")):
                        inside.append((_FENCED.sub("", text).casefold(), asked.get(block.get("tool_use_id", ""), "")))

    def marked(value: str) -> bool:
        vouched = any(_holds(text, value) and not _holds(echoed, value) for text, echoed in inside)
        return not vouched and any(_holds(text, value) for text in outside)

    values = [(path, value) for path, value in _leaves(arguments, "") if len(value) >= 2]
    return [path for path, value in values[:_MOST_VALUES] if marked(value)]


def _holds(text: str, value: str) -> bool:
    """As a whole word, written plainly or inside JSON."""
    forms = {value, dumps(value)[1:-1]}
    return any(form in text and re.search(rf"(?:(?<!\w)|(?<=\\[nt])){re.escape(form)}(?!\w)", text) for form in forms)


def _leaves(value: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _leaves(item, f"{path}.{key}" if path else key)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _leaves(item, f"{path}[{index}]")
    elif isinstance(value, str | int | float) and not isinstance(value, bool):
        yield path, (value if isinstance(value, str) else str(value).removesuffix(".0")).strip().casefold()
