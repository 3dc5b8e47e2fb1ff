"""Writes a request in the Responses format. Nothing is stored on the server, so each request holds the transcript."""

from typing import Any

from stead.core.messages import Block, ToolResultBlock
from stead.core.text import dumps
from stead.model.openai_api import common
from stead.model.profiles import Profile
from stead.model.protocol import ModelRequest
from stead.model.wire.calls import WireIds, portable_name

_LEAST_OUTPUT_TOKENS = 16


def body(request: ModelRequest, profile: Profile) -> dict[str, Any]:
    prompt = request.prompt
    items: list[dict[str, Any]] = []
    sent: dict[str, Any] = {
        "model": prompt.model,
        "max_output_tokens": max(request.max_tokens, _LEAST_OUTPUT_TOKENS),
        "store": False,
        "stream": True,
        "input": items,
    }
    if profile.system_in_input:
        items.append({"role": "system", "content": prompt.system})
    else:
        sent["instructions"] = prompt.system
    ids = WireIds(profile.call_ids)
    for turn in common.turns(request.messages):
        if turn["role"] == "assistant":
            items += _from_model(turn["content"], profile, ids)
        else:
            items += _from_user(turn["content"], ids)

    if prompt.tools:
        # Unless `strict` is false, the server makes every optional parameter required.
        sent["tools"] = [{"type": "function", **common.function(tool), "strict": False} for tool in prompt.tools]
        if request.words_only:
            sent["tool_choice"] = "none"
    if profile.encrypted_reasoning:
        sent["include"] = ["reasoning.encrypted_content"]
    if profile.reasoning_summaries:
        sent["reasoning"] = {"summary": "auto"}
    if prompt.effort:
        sent.setdefault("reasoning", {})["effort"] = prompt.effort
    if answer := common.answer_format(request, profile):
        sent["text"] = {"format": {"type": "json_schema", **answer}}
    return sent


def _from_model(content: list[Block], profile: Profile, ids: WireIds) -> list[dict[str, Any]]:
    """A reply's items, without their ids: the server would look each one up, and it has stored none."""
    items: list[dict[str, Any]] = []
    for block in content:
        native = common.native(block, profile)
        if block["type"] == "thinking" and native:
            items.append({"type": "reasoning", **native})
        elif block["type"] == "text" and block["text"].strip():
            words = [{"type": "output_text", "text": block["text"]}]
            items.append({"type": "message", "role": "assistant", "content": words, **native})
        elif block["type"] == "tool_use":
            call = {"call_id": ids.of_call(block["id"]), "name": portable_name(block["name"])}
            items.append({"type": "function_call", **call, "arguments": dumps(block["input"])})
    while items and items[-1]["type"] == "reasoning":  # Reasoning that led to nothing is refused.
        items.pop()
    if not any(item["type"] == "reasoning" for item in items):
        # DeepSeek refuses a message between two calls. The order that a server reasoned in is left as it is.
        items.sort(key=lambda item: item["type"] == "function_call")
    return items


def _from_user(content: list[Block], ids: WireIds) -> list[dict[str, Any]]:
    items: list[dict[str, Any]] = [
        {"type": "function_call_output", "call_id": ids.of_result(block["tool_use_id"]), "output": _output(block)}
        for block in content
        if block["type"] == "tool_result"
    ]
    if parts := [_part(block) for block in content if block["type"] != "tool_result"]:
        items.append({"role": "user", "content": parts})
    return items


def _output(result: ToolResultBlock) -> str | list[dict[str, Any]]:
    words = common.result_text(result)
    files = [_part(block) for block in result["content"] if block["type"] != "text"]
    if not files:
        return words
    if not words:
        return files
    return [{"type": "input_text", "text": words}, *files]


def _part(block: Block) -> dict[str, Any]:
    match block["type"]:
        case "text":
            return {"type": "input_text", "text": block["text"]}
        case "image":
            return {"type": "input_image", "image_url": common.data_url(block["source"]), "detail": "auto"}
        case "document":
            return {"type": "input_file", "filename": "document.pdf", "file_data": common.data_url(block["source"])}
    raise ValueError(f"a user's message cannot hold a block of the type {block['type']}")
