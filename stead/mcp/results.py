"""What an MCP server returned, as a tool's result. A part that the model cannot read is named."""

import base64
import json
from contextlib import suppress
from typing import Any

from stead.core.text import dumps
from stead.tools.results import Document, Image

TEXT_FIELD = "_text"
"""Where an object of structured content gets the text that came beside it, so that paths into it still hold."""


def text_of(result: Any) -> str:
    return "\n".join(block.text for block in result.content if block.type == "text")


def error_of(result: Any) -> str:
    """All that an error result says. An error can hold only text."""
    parts = []
    for part in _parts(result):
        if isinstance(part, str):
            parts.append(part)
        else:
            parts.append("[A file was left out: an error cannot hold one.]")
    if result.structured_content is not None:
        parts.append(dumps(result.structured_content))
    return "\n".join(parts) or "The tool reported an error."


def value_of(result: Any) -> Any:
    """Convert a server's result to a tool's."""
    structured = result.structured_content
    parts = _parts(result)
    has_files = not all(isinstance(part, str) for part in parts)
    if structured is None:
        return parts if has_files else "\n".join(parts)
    if not parts:
        return structured
    if isinstance(structured, dict) and TEXT_FIELD not in structured and not has_files:
        return {**structured, TEXT_FIELD: "\n".join(parts)}
    return [structured, *parts]


def _parts(result: Any) -> list[Any]:
    """The result's content, without text that only repeats its structured content."""
    copies = _copies(result.structured_content)
    parts = []
    for block in result.content:
        if block.type != "text" or not (copies and _spellings(block.text) & copies):
            parts += _block_parts(block)
    return parts


def _copies(structured: Any) -> set[str]:
    """The values that the official SDKs repeat as text: the whole, the one field that wraps it, or that one's items."""
    if structured is None:
        return set()
    values = [structured]
    if isinstance(structured, dict) and len(structured) == 1:
        values += structured.values()
    if isinstance(values[-1], list):
        values += values[-1]
    return {json.dumps(value, sort_keys=True) for value in values}


def _spellings(text: str) -> set[str]:
    spellings = {json.dumps(text)}
    with suppress(ValueError, RecursionError):
        spellings.add(json.dumps(json.loads(text), sort_keys=True))
    return spellings


def _block_parts(block: Any) -> list[Any]:
    try:
        match block.type:
            case "text":
                return [block.text]
            case "image":
                return [Image(base64.b64decode(block.data))]
            case "resource_link":
                return [_link(block)]
            case "resource":
                return [f"[The resource {block.resource.uri}]", _resource(block.resource)]
    except ValueError:
        return [f"[Content of the type {block.type} was left out: it is not base64.]"]
    return [f"[Content of the type {block.type} was left out: the model cannot read it.]"]


def _link(link: Any) -> str:
    about = link.model_dump(include={"name", "title", "description", "mime_type", "size"}, exclude_none=True)
    return f"[A link to the resource {link.uri}] {dumps(about)}"


def _resource(resource: Any) -> Any:
    if hasattr(resource, "text"):
        return resource.text
    return Document(base64.b64decode(resource.blob), resource.mime_type)
