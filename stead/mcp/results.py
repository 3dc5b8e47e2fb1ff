"""What an MCP server returned, as a tool's result."""

import base64
from typing import Any

from stead.tools.results import Document, Image


def text_of(result: Any) -> str:
    return "\n".join(block.text for block in result.content if block.type == "text")


def value_of(result: Any) -> Any:
    """Convert a server's result to a tool's.

    Structured content replaces the text, which the specification makes a copy of it.
    """
    if result.structured_content is not None:
        others = [_block_value(block) for block in result.content if block.type != "text"]
        if others:
            return [result.structured_content, *others]
        return result.structured_content
    parts = [_block_value(block) for block in result.content]
    if all(isinstance(part, str) for part in parts):
        return "\n".join(parts)
    return parts


def _block_value(block: Any) -> Any:
    try:
        match block.type:
            case "text":
                return block.text
            case "image":
                return Image(base64.b64decode(block.data))
            case "resource_link":
                return f"[A link to the resource {block.uri}]"
            case "resource" if hasattr(block.resource, "text"):
                return block.resource.text
            case "resource" if block.resource.mime_type == "application/pdf":
                return Document(base64.b64decode(block.resource.blob), "application/pdf")
            case "resource" if (block.resource.mime_type or "").startswith("image/"):
                return Image(base64.b64decode(block.resource.blob))
    except ValueError:
        return f"[Content of the type {block.type} was left out: it is not base64.]"
    return f"[Content of the type {block.type} was left out: the model cannot read it.]"
