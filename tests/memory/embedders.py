"""A small embedder for tests, and ways to look at what was kept."""

import re
import zlib

from stead import Memory
from stead.testing import Call, Reply
from tests.harness import eventually, make_agent

_SAME = {"automobile": "car", "home": "lives"}
_IGNORED = {"the", "a", "in", "is", "my", "i", "goal", "tried", "it", "ended", "as"}


class Words:
    """A bag of words that knows two synonyms, which full text does not. Like real models, it is blind to numbers."""

    name = "words"

    def embed(self, texts):
        for text in texts:
            vector = [0.0] * 512
            for word in set(re.findall("[a-z]+", text.lower())) - _IGNORED:
                vector[zlib.crc32(_SAME.get(word, word).encode()) % 512] = 1.0
            yield vector


def remembering(*tools, agent=None, **options):
    return make_agent(*tools, memory=Memory(**{"embedder": Words(), "episodes": False, **options}), **agent or {})


def remember(fact, key=None):
    return Reply(Call("remember", fact=fact, **({"key": key} if key else {})))


async def settled(stead):
    """Wait until this test's ended runs are consolidated."""

    async def look():
        return not await stead.sql("SELECT FROM consolidations JOIN runs ON id = run_id WHERE queue = $1", stead.queue)

    await eventually(look, what="consolidation")


async def embedded(stead, entry):
    async def look():
        waiting = "SELECT FROM memory_backlog JOIN memories ON seq = memory WHERE id = $1 AND embedder = 'words/512'"
        return not await stead.sql(waiting, entry["id"])

    await eventually(look, what="a vector")


async def play(stead, agent, goal, *replies, api=None, **body):
    """One run of an agent that is being served, through to its consolidation."""
    stead.model.script([*replies, "Done."])
    run = await stead.ended(await (api or stead).submit(agent, goal, **body))
    await settled(stead)
    return run


async def kept(api, **filters):
    return (await api.get("memories", **filters))["items"]


async def texts(api, **filters):
    return [entry["text"] for entry in await kept(api, **filters)]


def shown(stead):
    """The first message of the latest request, after the goal."""
    return "\n".join(block["text"] for block in stead.model.requests[-1].messages[0]["content"][1:])
