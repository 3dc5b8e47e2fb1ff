"""One content block: the rules it must keep by itself, and the facts that the other checks need."""

import re
from dataclasses import dataclass

from stead.testing.errors import Json, Refused, check_fields
from stead.testing.messages.media import count_pages, longest_side
from stead.testing.request import blocks_of
from stead.testing.tokens import MEDIA_TOKENS, count_tokens, digest, serialize

THINKING = ("thinking", "redacted_thinking")

_ID = re.compile(r"[a-zA-Z0-9_-]+")
_FIELDS: dict[str, tuple[set[str], set[str]]] = {
    "text": ({"text"}, {"cache_control", "citations"}),
    "image": ({"source"}, {"cache_control", "transformations"}),
    "document": ({"source"}, {"cache_control", "citations", "context", "title"}),
    "search_result": ({"content", "source", "title"}, {"cache_control", "citations"}),
    "thinking": ({"thinking", "signature"}, set()),
    "redacted_thinking": ({"data"}, set()),
    "tool_use": ({"id", "name", "input"}, {"cache_control", "caller", "toolset_name"}),
    "tool_result": ({"tool_use_id"}, {"cache_control", "content", "is_error", "status", "toolset_name"}),
    "tool_reference": ({"tool_name"}, {"cache_control"}),
}
_ALLOWED = {
    "user": {"text", "image", "document", "search_result", "tool_result"},
    "assistant": {"text", "tool_use", *THINKING},
    "system": {"text"},
    "tool_result": {"text", "image", "document", "search_result", "tool_reference"},
}
# Blocks of server tools and betas, which the fake never produces, pass unchecked.
_UNCHECKED = re.compile(r"\w+_tool_(use|result)|tool_(addition|removal)|compaction|container_upload|browser_state")


@dataclass(frozen=True, slots=True)
class Block:
    type: str
    digest: bytes
    """Of the role and the content, without cache_control."""
    tokens: int
    ttls: tuple[str, ...] = ()
    """One for each cache breakpoint on the block or inside it."""
    id: str = ""
    """The call's id for a call or a result; the signature for thinking."""
    thought: str = ""
    running: bool = False
    is_blank: bool = False
    image_sides: tuple[int, ...] = ()
    """The longest side of each image in it."""
    pages: int = 0
    loads: tuple[str, ...] = ()
    """The deferred tools that it refers to."""


def read_ttls(holder: Json, path: str) -> tuple[str, ...]:
    control = holder.get("cache_control")
    if control is None:
        return ()
    check_fields(control, f"{path}cache_control.", {"type"}, {"ttl"})
    if control["type"] != "ephemeral" or control.get("ttl", "5m") not in ("5m", "1h"):
        raise Refused(f"{path}cache_control: type should be 'ephemeral', and ttl '5m' or '1h'")
    return (control.get("ttl", "5m"),)


def canonical(holder: Json) -> Json:
    """Drop `cache_control` and nulls, and sort the keys: only their order in inputs and schemas reaches the model."""
    return {key: holder[key] for key in sorted(holder) if key != "cache_control" and holder[key] is not None}


def read_block(block: Json, role: str, path: str) -> Block:
    _check(block, role, path)
    kind = block["type"]
    plain = canonical(block)
    ttls = read_ttls(block, f"{path}.")
    inner: list[Block] = []
    if kind == "tool_result":
        content = blocks_of(plain.pop("content", None) or None)
        inner = [read_block(part, kind, f"{path}.content.{index}") for index, part in enumerate(content)]
        _check_result(block, inner, path)
    is_blank = kind == "text" and not block["text"].strip()
    if is_blank:
        plain["text"] = " "
    data = serialize(plain)
    tokens = count_tokens(data) + sum(part.tokens for part in inner)
    if kind == "image" or (kind == "document" and block["source"]["type"] not in ("text", "content")):
        tokens = MEDIA_TOKENS
    loads = tuple(name for part in inner for name in part.loads)
    if kind == "tool_reference":
        loads = (block["tool_name"],)
    image_sides = tuple(side for part in inner for side in part.image_sides)
    if kind == "image":
        image_sides = (longest_side(block["source"]),)
    pages = sum(part.pages for part in inner)
    if kind == "document":
        pages = count_pages(block["source"])
    return Block(
        type=kind,
        digest=digest(b"".join([role.encode(), data, *(part.digest for part in inner)])),
        tokens=tokens,
        ttls=(*(ttl for part in inner for ttl in part.ttls), *ttls),
        id=next((block[key] for key in ("id", "tool_use_id", "signature", "data") if key in block), ""),
        thought=block.get("thinking", ""),
        running=block.get("status") == "running",
        is_blank=is_blank,
        image_sides=image_sides,
        pages=pages,
        loads=loads,
    )


def _check(block: Json, role: str, path: str) -> None:
    kind = block["type"]
    if kind not in _FIELDS:
        if _UNCHECKED.fullmatch(kind):
            return
        raise Refused(f"{path}: Input tag {kind!r} found using 'type' does not match any of the expected tags")
    if kind not in _ALLOWED[role]:
        raise Refused(f"{path}: `{kind}` blocks are not permitted in {role} content")
    required, optional = _FIELDS[kind]
    check_fields(block, f"{path}.{kind}.", required | {"type"}, optional)
    if kind == "text":
        if not block["text"]:
            raise Refused(f"{path}: text content blocks must be non-empty")
        if not block["text"].strip() and role != "assistant":
            raise Refused(f"{path}: text content blocks must contain non-whitespace text")
        if block.get("citations") and role != "assistant":
            raise Refused(f"{path}.text.citations: citations are only permitted on assistant text")
    elif kind in ("tool_use", "tool_result"):
        key = "id" if kind == "tool_use" else "tool_use_id"
        if not _ID.fullmatch(block[key]):
            raise Refused(f"{path}.{kind}.{key}: String should match pattern '^{_ID.pattern}$'")
        if kind == "tool_use" and not isinstance(block["input"], dict):
            raise Refused(f"{path}.tool_use.input: Input should be a valid dictionary")


def _check_result(block: Json, content: list[Block], path: str) -> None:
    if "status" in block and "is_error" in block:
        raise Refused(f"{path}.tool_result: `status` and `is_error` cannot be sent together")
    if block.get("status", "completed") not in ("running", "completed", "failed"):
        raise Refused(f"{path}.tool_result.status: Input should be 'running', 'completed' or 'failed'")
    if block.get("is_error") or block.get("status") == "failed":
        if not content:
            raise Refused(f"{path}.tool_result: content cannot be empty if `is_error` is true")
        if any(part.type != "text" for part in content):
            raise Refused(f"{path}.tool_result: all content must be type `text` if `is_error` is true")
