"""Loading tools on demand, for an agent with too many to show at once."""

import math
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from stead.activities import answers
from stead.activities.controls.control import Control, Use, text
from stead.core.text import clip
from stead.store.calls import Call
from stead.store.runs import RunRow
from stead.threads import off_loop
from stead.tools.results import Rendered

if TYPE_CHECKING:
    from stead.activities.services import Services

MOST_SHOWN = 40
_FOUND = 5


def find_tools(names: Sequence[str]) -> Control:
    return Control(
        "find_tools",
        f"Load tools by name or by keywords. Call it before you use any of these {len(names)}: "
        + clip(", ".join(names), 4000),
        {"query": text(400)},
        _find,
        _search,
        read=True,
    )


def rank(query: str, definitions: Sequence[dict[str, Any]]) -> list[str]:
    """Rare words count most, and a word in the name counts double."""
    known = {each["name"]: (_words(each["name"]), _words(each["description"])) for each in definitions}
    named_exactly = set(re.split(r"[\s,]+", query))
    scores = {name: 1000.0 * (name in named_exactly) for name in known}
    for word in _words(query):
        hits = {name: 2 * (word in named) + (word in told) for name, (named, told) in known.items()}
        rarity = math.log(1 + len(known) / (1 + sum(map(bool, hits.values()))))
        scores = {name: score + hits[name] * rarity for name, score in scores.items()}
    return sorted((name for name in scores if scores[name]), key=lambda name: -scores[name])[:_FOUND]


async def _search(services: "Services", run: RunRow, call: Call) -> list[str]:
    async with services.db.connection() as connection:
        prompt = await services.prompt(connection, run)
    return await off_loop(rank, call.arguments["query"], [each for each in prompt.tools if each.get("defer_loading")])


async def _find(use: Use) -> None:
    found = use.prepared
    references = [{"type": "tool_reference", "tool_name": name} for name in found]
    await answers.succeed(use.tx, use.call, Rendered("" if found else "No tool matches.", media=references))


def _words(phrase: str) -> set[str]:
    return {word.lower().removesuffix("s") for word in re.findall(r"[A-Z]?[^\W_A-Z]+|[A-Z]+(?![a-z])", phrase)}
