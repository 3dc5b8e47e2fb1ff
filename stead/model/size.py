"""How large a prompt is, before the model has counted it."""

import base64
from dataclasses import dataclass

from stead.core import blocks
from stead.core.messages import Block, Message
from stead.core.text import dumps
from stead.files import pdf
from stead.model.prompt import Prompt

TOOL_PREAMBLE_TOKENS = 700
"""What the API adds to a request that has tools."""
IMAGE_TOKENS = 5000
PAGE_TOKENS = 8000

_page_counts: dict[tuple[int, int], int] = {}


@dataclass(frozen=True)
class Size:
    likely: int
    """For deciding when to compact: three bytes a token."""
    most: int
    """For reserving: no tokenizer makes more than one token of a byte."""

    def __add__(self, other: "Size") -> "Size":
        return Size(self.likely + other.likely, self.most + other.most)


def of_prompt(prompt: Prompt) -> Size:
    return Size(prompt.size // 3, prompt.size + TOOL_PREAMBLE_TOKENS)


def of_messages(messages: list[Message]) -> Size:
    return sum((_of_block(block) for message in messages for block in message["content"]), Size(0, 0))


def of_loaded_tools(prompt: Prompt, messages: list[Message]) -> Size:
    """A deferred tool's definition enters the prompt where a result refers to it."""
    parts = (part for message in messages for part in blocks.walk(message["content"]))
    names = [part["tool_name"] for part in parts if part["type"] == "tool_reference"]
    size = sum(len(dumps(tool).encode()) * names.count(tool["name"]) for tool in prompt.tools if tool["name"] in names)
    return Size(size // 3, size)


def media_bytes(messages: list[Message]) -> int:
    return blocks.file_size(block for message in messages for block in message["content"])


def pages(messages: list[Message]) -> int:
    parts = (part for message in messages for part in blocks.walk(message["content"]))
    return sum(_known_pages(part["source"]["data"]) for part in parts if part["type"] == "document")


def _of_block(block: Block) -> Size:
    if block["type"] == "tool_result":
        return sum(map(_of_block, block["content"]), Size(30, 100))
    if block["type"] == "image":
        return Size(IMAGE_TOKENS // 3, IMAGE_TOKENS)
    if block["type"] == "document":
        pages = _known_pages(block["source"]["data"])
        return Size(pages * PAGE_TOKENS // 3, pages * PAGE_TOKENS)
    size = len(dumps(block).encode())
    return Size(size // 3, size)


def _known_pages(encoded: str) -> int:
    """A step sizes the same PDF several times, so the count is kept."""
    key = (len(encoded), hash(encoded))
    pages = _page_counts.get(key)
    if pages is None:
        if len(_page_counts) > 10_000:
            _page_counts.clear()
        pages = _page_counts[key] = pdf.page_count(base64.b64decode(encoded))
    return pages
