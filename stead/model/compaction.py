"""Turns a transcript that has grown too long into the start of a new one."""

from collections.abc import Sequence

from stead.core import blocks
from stead.core.messages import Block, Message
from stead.core.records import Effect
from stead.core.text import clip, dumps, signature

SUMMARY_TOKENS = 8192
"""Room for a summary and the thinking before it. It doubles after a summary that is cut off."""
_EFFECTS_SHOWN = 100

ASK = (
    "The transcript is about to be replaced by your summary of it. Write that summary now, and call no tool. "
    "Keep what you will need: what the user asked for and answered, facts and ids found, result handles, "
    "what was tried and failed, and what is left to do."
)


def split(messages: list[Message]) -> tuple[list[Message], list[Message]]:
    """What is summarized, and what is kept word for word: the latest reply and all that came after it.

    The cut is before a reply, so that neither side holds a call without its result.
    """
    replies = [position for position, message in enumerate(messages) if message["role"] == "assistant"]
    if not replies:
        return messages, []
    return messages[: replies[-1]], messages[replies[-1] :]


def flattened(messages: list[Message], characters: int) -> list[Message]:
    """The transcript as one bounded text, for when it no longer fits the model as it is."""
    return [blocks.from_user([blocks.text(excerpt(messages, characters))])]


def excerpt(messages: list[Message], characters: int) -> str:
    lines = [f"{message['role']}: {_words(block)}" for message in messages for block in message["content"]]
    share = max(200, characters // max(1, len(lines)))
    return blocks.fence("\n".join(clip(line, share) for line in lines)[-characters:], "the transcript, shortened")


def shortened(messages: list[Message], characters: int) -> list[Message]:
    """The same messages without files, and with each result and text cut to a share of `characters`."""
    share = max(200, characters // max(1, sum(len(message["content"]) for message in messages)))

    def cut(block: Block) -> Block:
        if block["type"] == "tool_result":
            return {**block, "content": [cut(inner) for inner in block["content"]]}
        if block["type"] in ("image", "document"):
            return blocks.notice("A file was left out here, because the prompt was too long.")
        if block["type"] == "text" and len(block["text"]) > share:
            kept = blocks.fence(block["text"][:share], "a shortened text")
            return blocks.text(f"{kept}\n[Stead] The rest was left out, because the prompt was too long.")
        return block

    return [{**message, "content": [cut(block) for block in message["content"]]} for message in messages]


def opening(
    goal: list[Block], summary: str, notes: str | None, effects: Sequence[Effect], tainted: bool
) -> list[Block]:
    """The new segment's first message. Only the summary is the model's; the rest is from the record."""
    parts = [
        "Earlier steps were summarized. The goal is above. Your summary:",
        blocks.fence(summary, "your summary of steps that read untrusted content") if tainted else summary,
    ]
    if notes:
        parts += ["Your notes:", notes]
    if effects:
        parts.append("Writes already made, from the ledger. Do not repeat them:")
        if len(effects) > _EFFECTS_SHOWN:
            parts.append(f"- {len(effects) - _EFFECTS_SHOWN} earlier ones, not listed")
        parts += [f"- {signature(e.tool, e.arguments)}: {e.outcome}" for e in effects[-_EFFECTS_SHOWN:]]
    return [*goal, blocks.notice("\n".join(parts))]


def _words(block: Block) -> str:
    match block["type"]:
        case "text":
            return block["text"]
        case "tool_use":
            return f"call {block['name']} {dumps(block['input'])}"
        case "tool_result":
            return "result " + " ".join(map(_words, block["content"]))
    return f"[{block['type']}]"
