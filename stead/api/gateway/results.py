"""A reply as the result of an MCP tool."""

import mcp_types as types

from stead.core.gateway import JOINED, RUN_ID
from stead.core.messages import Block
from stead.gateway.replies import Reply


def tool_result(reply: Reply, run_id: str | None = None, *, joined: bool = False) -> types.CallToolResult:
    content: list[types.ContentBlock] = []
    if reply.text or not reply.media:
        content.append(types.TextContent(text=reply.text))
    content += [_media(block, f"stead://runs/{run_id}/{number}") for number, block in enumerate(reply.media, start=1)]
    content += [types.TextContent(text=f"[Stead] {note}") for note in reply.notes]
    result = types.CallToolResult(content=content, is_error=reply.status == "error")
    # Some clients show their model only the structured content, and it must not miss that a call was edited.
    if isinstance(reply.value, dict) and not (reply.notes or reply.media):
        result.structured_content = reply.value
    if run_id:
        result.meta = {RUN_ID: run_id, JOINED: joined}
    return result


def _media(block: Block, uri: str) -> types.ContentBlock:
    assert block["type"] == "image" or block["type"] == "document"
    source = block["source"]
    if block["type"] == "image":
        return types.ImageContent(data=source["data"], mime_type=source["media_type"])
    resource = types.BlobResourceContents(uri=uri, blob=source["data"], mime_type=source["media_type"])
    return types.EmbeddedResource(resource=resource)
