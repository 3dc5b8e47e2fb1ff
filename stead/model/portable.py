"""Takes out of earlier messages what a request can no longer hold."""

from stead.core import blocks
from stead.core.messages import Block, Message


def without_thinking(messages: list[Message]) -> list[Message]:
    kept: list[Message] = []
    for message in messages:
        if content := [block for block in message["content"] if "thinking" not in block["type"]]:
            kept.append({"role": message["role"], "content": content})
    return kept


def for_another_prompt(messages: list[Message]) -> list[Message]:
    """Messages without what is bound to the prompt that they were written under: thinking, and its tools."""
    notices = {"tool_reference": "A tool was loaded here. Search for it again."}
    return _with_notices(without_thinking(messages), notices)


def without_files(messages: list[Message]) -> list[Message]:
    notice = "A file was left out here: it could not be read."
    return _with_notices(messages, {"image": notice, "document": notice})


def _with_notices(messages: list[Message], notices: dict[str, str]) -> list[Message]:
    """Put a notice in place of each block of these types."""

    def replaced(block: Block) -> Block:
        if block["type"] == "tool_result":
            return {**block, "content": [replaced(part) for part in block["content"]]}
        if block["type"] in notices:
            return blocks.notice(notices[block["type"]])
        return block

    return [{"role": message["role"], "content": list(map(replaced, message["content"]))} for message in messages]
