"""What Responses and Chat Completions spell alike."""

from typing import Any

from stead.core import blocks
from stead.core.budget import Usage
from stead.core.messages import Block, FileSource, Message, ToolDefinition, ToolResultBlock, ToolUseBlock
from stead.core.text import dumps
from stead.model import openai_schemas, size
from stead.model.profiles import Profile
from stead.model.protocol import ModelRequest, Reply
from stead.model.wire import calls

MODEL_FAULTS = ("tool_use_failed", "json_validate_failed", "output_parse_failed")
"""Codes of errors that are about what the model wrote. The request was sound, and another try may do better."""


def native(block: Block, profile: Profile) -> dict[str, Any]:
    """What this server left in a block for itself. What another server left is not sent."""
    found: Any = block.get("native")
    if found and found["origin"] == profile.origin:
        return dict(found["fields"])
    return {}


def function(tool: ToolDefinition) -> dict[str, Any]:
    return {
        "name": calls.portable_name(tool["name"]),
        "description": tool["description"],
        "parameters": openai_schemas.for_tool(tool["input_schema"]),
    }


def data_url(source: FileSource) -> str:
    return f"data:{source['media_type']};base64,{source['data']}"


def result_text(result: ToolResultBlock) -> str:
    """A result's words. These formats have no flag for a failure."""
    words = blocks.said(result["content"])
    if result.get("is_error"):
        return f"Error: {words}"
    return words


def turns(messages: list[Message]) -> list[Message]:
    """Join consecutive messages of one speaker, which some models' chat templates refuse."""
    joined: list[Message] = []
    for message in messages:
        if joined and joined[-1]["role"] == message["role"]:
            joined[-1]["content"].extend(message["content"])
        else:
            joined.append({"role": message["role"], "content": list(message["content"])})
    return joined


def answer_format(request: ModelRequest, profile: Profile) -> dict[str, Any] | None:
    if request.words_only or not request.prompt.output_format:
        return None
    schema = profile.enforceable(request.prompt.output_format)
    if schema is None:
        return None
    return {"name": "answer", "strict": True, "schema": schema}


class CallReader:
    """Turns a reply's calls into blocks, with the tools' own names and ids that the transcript does not have yet."""

    def __init__(self, request: ModelRequest) -> None:
        self._names = {calls.portable_name(tool["name"]): tool["name"] for tool in request.prompt.tools}
        self._taken = {
            block["id"] for message in request.messages for block in message["content"] if block["type"] == "tool_use"
        }

    def add(self, reply: Reply, call_id: str, name: str, arguments: str) -> ToolUseBlock:
        call = blocks.tool_use(call_id, self._names.get(name, name), {})
        calls.add_call(reply, call, arguments, self._taken)
        return call


def count(reply: Reply, request: ModelRequest, reported: dict[str, Any] | None) -> None:
    """Set the reply's usage from either format's counts, or estimate it, so that the call is not free."""
    reported = reported or {}
    prompt = _count(reported, "prompt_tokens", "input_tokens")
    # Gemini and xAI count thinking only in the total.
    output = max(_count(reported, "completion_tokens", "output_tokens"), _count(reported, "total_tokens") - prompt)
    if not prompt:
        sent = size.of_prompt(request.prompt) + size.of_messages(request.messages)
        estimate = min(request.max_tokens, len(dumps(reply.blocks).encode()) // 3 + 1)
        reply.usage = Usage(input_tokens=sent.likely, output_tokens=output or estimate)
        reply.warnings.append("The server did not count the prompt, so this call's tokens are estimated.")
        return
    details = reported.get("prompt_tokens_details") or reported.get("input_tokens_details") or {}
    cached = _count({**reported, **details}, "cached_tokens", "prompt_cache_hit_tokens", "num_cached_tokens")
    if cached > prompt:  # Grok on Azure leaves them out of the prompt's count.
        prompt += cached
    written = min(prompt, _count(details, "cache_write_tokens"))
    read = min(prompt - written, cached)  # Gemini on OpenRouter reports what it has just written as read too.
    reply.usage = Usage(
        input_tokens=prompt - read - written, cache_read_tokens=read, cache_write_tokens=written, output_tokens=output
    )


def _count(counts: dict[str, Any], *names: str) -> int:
    return max(0, *(int(counts.get(name) or 0) for name in names))
