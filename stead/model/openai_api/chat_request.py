"""Writes a request in the Chat Completions format."""

from typing import Any

from stead.core import blocks
from stead.core.messages import Block
from stead.core.text import dumps
from stead.model.openai_api import common
from stead.model.profiles import Profile
from stead.model.prompt import Prompt
from stead.model.protocol import ModelRequest
from stead.model.wire.calls import WireIds, portable_name

_NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}
"""What Gemini accepts on a call that another model made."""


def body(request: ModelRequest, profile: Profile) -> dict[str, Any]:
    prompt = request.prompt
    messages: list[dict[str, Any]] = [{"role": "system", "content": prompt.system}]
    ids = WireIds(profile.call_ids)
    for turn in common.turns(request.messages):
        if turn["role"] == "assistant":
            messages += _from_model(turn["content"], profile, ids)
        else:
            messages += _from_user(turn["content"], ids)
    if profile.cache_breakpoints:
        _mark_for_cache(messages[0], prompt)
        _mark_for_cache(messages[-1], prompt)

    sent: dict[str, Any] = {
        "model": prompt.model,
        profile.max_tokens_field: request.max_tokens,
        "stream": True,
        "messages": messages,
    }
    if profile.asks_for_usage:
        sent["stream_options"] = {"include_usage": True}
    if prompt.effort:
        sent["reasoning_effort"] = prompt.effort
    if prompt.tools:
        sent["tools"] = [{"type": "function", "function": common.function(tool)} for tool in prompt.tools]
        if request.words_only:
            sent["tool_choice"] = "none"
        if not profile.reasons_with_tools:
            sent["reasoning_effort"] = "none"
    if answer := common.answer_format(request, profile):
        sent["response_format"] = {"type": "json_schema", "json_schema": answer}
    return sent


def _from_model(content: list[Block], profile: Profile, ids: WireIds) -> list[dict[str, Any]]:
    words = blocks.said(content)
    calls = [
        {
            "id": ids.of_call(block["id"]),
            "type": "function",
            "function": {"name": portable_name(block["name"]), "arguments": dumps(block["input"])},
            **common.native(block, profile),
        }
        for block in content
        if block["type"] == "tool_use"
    ]
    if not calls and not words.strip():
        return []
    message: dict[str, Any] = {"role": "assistant", "content": words or None}
    for block in content:
        if block["type"] == "thinking":
            _add_reasoning(message, block["thinking"], common.native(block, profile))
    if calls:
        message["tool_calls"] = calls
        if profile.needs_thought_signature:
            calls[0].setdefault("extra_content", _NO_SIGNATURE)
        if profile.needs_reasoning_content:
            message.setdefault("reasoning_content", "")
    return [message]


def _add_reasoning(message: dict[str, Any], thinking: str, native: dict[str, Any]) -> None:
    """Put reasoning back where it came from."""
    for place in native.pop("places", ()):
        words = message["content"] or ""
        if place == "tags":
            message["content"] = f"<think>{thinking}</think>{words}"
        elif place == "parts":
            message["content"] = [{"type": "thinking", "thinking": [{"type": "text", "text": thinking}]}]
            if words:
                message["content"].append({"type": "text", "text": words})
        else:
            message[place] = thinking
    message.update(native)


def _from_user(content: list[Block], ids: WireIds) -> list[dict[str, Any]]:
    messages: list[dict[str, Any]] = [
        {"role": "tool", "tool_call_id": ids.of_result(block["tool_use_id"]), "content": common.result_text(block)}
        for block in content
        if block["type"] == "tool_result"
    ]
    rest = [block for block in content if block["type"] != "tool_result"]
    if any(block["type"] != "text" for block in rest):
        messages.append({"role": "user", "content": [_part(block) for block in rest]})
    elif rest:  # Not every server takes a list of parts.
        messages.append({"role": "user", "content": "\n\n".join(blocks.texts(rest))})
    return messages


def _part(block: Block) -> dict[str, Any]:
    match block["type"]:
        case "text":
            return {"type": "text", "text": block["text"]}
        case "image":
            return {"type": "image_url", "image_url": {"url": common.data_url(block["source"])}}
        case "document":
            return {"type": "file", "file": {"filename": "document.pdf", "file_data": common.data_url(block["source"])}}
    raise ValueError(f"a user's message cannot hold a block of the type {block['type']}")


def _mark_for_cache(message: dict[str, Any], prompt: Prompt) -> None:
    """Claude caches only up to a breakpoint, which OpenRouter takes on a part of text."""
    if isinstance(message["content"], str):
        message["content"] = [{"type": "text", "text": message["content"]}]
    texts = [part for part in message["content"] or () if part["type"] == "text"]
    if texts:
        texts[-1]["cache_control"] = {"type": "ephemeral", "ttl": prompt.cache_ttl}
