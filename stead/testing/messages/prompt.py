"""A request's tools, system prompt and messages, as the run of blocks that the model would read."""

import marshal
from dataclasses import dataclass, replace

from stead.testing.errors import Json, Refused, check_fields
from stead.testing.messages.blocks import Block, canonical, read_block, read_ttls
from stead.testing.request import blocks_of
from stead.testing.tokens import count_tokens, digest, serialize

_REMEMBERED_MESSAGES = 100_000


@dataclass(slots=True)
class Turn:
    """Consecutive messages of one role. `index` is that of the first."""

    role: str
    index: int
    blocks: tuple[Block, ...]


@dataclass
class Prompt:
    head: list[Block]
    """The tools that aren't deferred, then the system prompt."""
    messages: list[tuple[Block, ...]]
    turns: list[Turn]
    blocks: list[Block]
    """The head, then the blocks of every message."""

    @property
    def tokens(self) -> int:
        return sum([block.tokens for block in self.blocks])


class Reader:
    """Reads a request into a `Prompt`. It caches checked messages, since a conversation resends them at every step."""

    def __init__(self) -> None:
        self._known: dict[bytes, tuple[tuple[Block, ...], bool]] = {}

    def read(self, body: Json) -> Prompt:
        if len(self._known) > _REMEMBERED_MESSAGES:
            self._known.clear()
        head, deferred = _read_tools(body.get("tools") or [])
        system = blocks_of(body.get("system") or None)
        head += [read_block(block, "system", f"system.{index}") for index, block in enumerate(system)]
        prompt = Prompt(head, [], [], list(head))
        for index, message in enumerate(body["messages"]):
            # Several times faster than JSON. Version 2 writes equal values as equal bytes; later ones may not.
            key = digest(marshal.dumps(message, 2))
            known = self._known.get(key)
            if known is None:
                blocks = _read_message(message, f"messages.{index}")
                known = self._known[key] = blocks, any(block.loads for block in blocks)
            blocks, loads_tools = known
            if loads_tools:
                blocks = tuple(_load(block, deferred) for block in blocks)
            prompt.messages.append(blocks)
            prompt.blocks += blocks
            if prompt.turns and prompt.turns[-1].role == message["role"]:
                prompt.turns[-1].blocks += blocks
            else:
                prompt.turns.append(Turn(message["role"], index, blocks))
        return prompt


def _read_tools(tools: list[Json]) -> tuple[list[Block], dict[str, Block | None]]:
    """The tools in the prompt, and by name what a reference to each would add to it."""
    head: list[Block] = []
    deferred: dict[str, Block | None] = {}
    for index, tool in enumerate(tools):
        data = serialize(canonical(tool))
        block = Block("tool", digest(data), count_tokens(data), read_ttls(tool, f"tools.{index}."))
        name = tool.get("name", "")
        if tool.get("defer_loading"):
            deferred[name] = block
        else:
            deferred[name] = None
            head.append(block)
    return head, deferred


def _load(block: Block, deferred: dict[str, Block | None]) -> Block:
    for name in block.loads:
        if name not in deferred:
            raise Refused(f"Tool reference {name!r} not found in available tools")
        if tool := deferred[name]:
            block = replace(block, digest=digest(block.digest + tool.digest), tokens=block.tokens + tool.tokens)
    return block


def _read_message(message: Json, path: str) -> tuple[Block, ...]:
    check_fields(message, f"{path}.", {"role", "content"}, set())
    role = message["role"]
    if role not in ("user", "assistant", "system"):
        raise Refused(f"{path}.role: Input should be 'user', 'assistant' or 'system'")
    if not message["content"]:
        raise Refused(f"{path}: all messages must have non-empty content")
    content = blocks_of(message["content"])
    blocks = tuple(read_block(block, role, f"{path}.content.{index}") for index, block in enumerate(content))
    if all(block.is_blank for block in blocks):
        raise Refused(f"{path}: text content blocks must contain non-whitespace text")
    return blocks
