"""Takes out of earlier messages what a request can no longer hold."""

import re
from collections.abc import Callable, Container
from typing import Any, cast

from stead.core import blocks
from stead.core.messages import Block, Message
from stead.core.text import digest
from stead.model import size
from stead.model.wire.calls import portable_name

_SURELY_FEW_PAGES = 5
_NAME = re.compile(r"[a-zA-Z0-9_-]{1,128}")


def without_thinking(messages: list[Message]) -> list[Message]:
    """Messages without their thinking, and without the blank texts that were kept only for its sake."""

    def kept(block: Block) -> Block | None:
        if "thinking" in block["type"] or (block["type"] == "text" and not block["text"].strip()):
            return None
        return block

    return _rewritten(messages, kept)


def for_another_prompt(messages: list[Message]) -> list[Message]:
    """Messages that any model of any format accepts: nothing is left that is bound to a prompt or a provider."""
    notices = {"tool_reference": "A tool was loaded here. Search for it again."}
    return _with_notices(_rewritten(without_thinking(messages), _plain), lambda block: notices.get(block["type"]))


def without_native(messages: list[Message]) -> list[Message]:
    """Messages without what a server of one of OpenAI's formats left in them. Most often that is nothing."""
    if not any("native" in block for message in messages for block in message["content"]):
        return messages
    return _rewritten(messages, lambda block: _plain(block) if "native" in block else block)


def without_files(messages: list[Message], only: Container[str] | None = None) -> list[Message]:
    """Messages without their images and PDFs, or without `only` those that have these fingerprints."""

    def notice_for(block: Block) -> str | None:
        if block["type"] in ("image", "document") and (only is None or file_fingerprint(block) in only):
            return "A file was left out here: it could not be read."
        return None

    return _with_notices(messages, notice_for)


def without_long_pdfs(results: list[Block]) -> list[Block]:
    """For results that no step will fit to a model and a budget, since their run has ended."""

    def notice_for(block: Block) -> str | None:
        if size.pages([blocks.from_user([block])]) > _SURELY_FEW_PAGES:
            return "A long PDF was left out here, because the run stopped before it was shown to you."
        return None

    (message,) = _with_notices([blocks.from_user(results)], notice_for)
    return message["content"]


def file_fingerprint(block: Block) -> str | None:
    """Tells one image or PDF from another. It is worked out at every step, so it reads only a sample."""
    if block["type"] != "image" and block["type"] != "document":
        return None
    data = block["source"]["data"]
    return digest(len(data), data[:: max(1, len(data) // 10_000)])


def _plain(block: Any) -> Block | None:
    """A block with only the fields that every format has, or None for one that only its own server can read."""
    match block["type"]:
        case "text":
            return {"type": "text", "text": block["text"]}
        case "tool_use" if not _NAME.fullmatch(block["name"]):  # A model can call a tool that could not exist.
            return blocks.tool_use(block["id"], portable_name(block["name"]), block["input"])
        case "tool_use":
            return blocks.tool_use(block["id"], block["name"], block["input"])
        case "compaction" if block.get("content"):
            return blocks.text(block["content"])
        case "tool_result" | "image" | "document":
            return cast(Block, block)
    return None


def _rewritten(messages: list[Message], rewrite: Callable[[Block], Block | None]) -> list[Message]:
    """Rewrite each block, and leave out a message that has none left."""
    kept: list[Message] = []
    for message in messages:
        if content := [block for block in map(rewrite, message["content"]) if block is not None]:
            kept.append({"role": message["role"], "content": content})
    return kept


def _with_notices(messages: list[Message], notice_for: Callable[[Block], str | None]) -> list[Message]:
    """Put a notice in place of each block that has one."""

    def replaced(block: Block) -> Block:
        if block["type"] == "tool_result":
            return {**block, "content": [replaced(part) for part in block["content"]]}
        if notice := notice_for(block):
            return blocks.notice(notice)
        return block

    return [{"role": message["role"], "content": list(map(replaced, message["content"]))} for message in messages]
