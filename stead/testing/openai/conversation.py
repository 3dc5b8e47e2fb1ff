"""A request of either format, respelled as one of the Messages API, so that scripts and assertions need one shape.

Neither format can mark a result as failed, so a text that starts with "Error: " stands for that.
"""

from contextlib import suppress

from pydantic_core import from_json

from stead.testing.errors import Json

ERROR_PREFIX = "Error: "

_INSTRUCTING = ("system", "developer")
_MEDIA = ("image", "document")


def items_of(body: Json) -> list[Json]:
    """The input of a Responses request, as a list."""
    items = body.get("input") or []
    if isinstance(items, str):
        return [{"role": "user", "content": items}]
    return list(items)


def from_responses(body: Json) -> Json:
    system = _blocks(body.get("instructions"))
    messages: list[Json] = []
    for item in items_of(body):
        match item.get("type", "message"):
            case "message" if item["role"] in _INSTRUCTING:
                _add_instructions(system, messages, _blocks(item["content"]))
            case "message" if item["role"] == "user":
                _add_user(messages, _blocks(item["content"]))
            case "message":
                _add(messages, "assistant", _blocks(item["content"]))
            case "reasoning":
                thought = "".join(part["text"] for part in item.get("summary") or [])
                _add(messages, "assistant", [_thinking(thought, item.get("encrypted_content") or "")])
            case "function_call":
                _add(messages, "assistant", [_call(item["call_id"], item)])
            case "function_call_output":
                _add(messages, "user", [_result(item["call_id"], item["output"])])
    return {"system": system, "tools": body.get("tools") or [], "messages": messages}


def from_chat(body: Json) -> Json:
    system: list[Json] = []
    messages: list[Json] = []
    for message in body.get("messages") or []:
        blocks = _blocks(message.get("content"))
        match message["role"]:
            case "system" | "developer":
                _add_instructions(system, messages, blocks)
            case "user":
                _add_user(messages, _return_media(messages, blocks))
            case "tool":
                _add(messages, "user", [_result(message["tool_call_id"], message["content"])])
            case "assistant":
                if message.get("reasoning_content") is not None:
                    blocks.insert(0, _thinking(message["reasoning_content"], ""))
                blocks += [_call(call["id"], call["function"]) for call in message.get("tool_calls") or []]
                messages.append({"role": "assistant", "content": blocks})
    tools = [tool.get("function", tool) for tool in body.get("tools") or []]
    return {"system": system, "tools": tools, "messages": messages}


def _add(messages: list[Json], role: str, blocks: list[Json]) -> None:
    if messages and messages[-1]["role"] == role:
        messages[-1]["content"] += blocks
    else:
        messages.append({"role": role, "content": blocks})


def _add_instructions(system: list[Json], messages: list[Json], blocks: list[Json]) -> None:
    if messages:
        messages.append({"role": "system", "content": blocks})
    else:
        system += blocks


def _add_user(messages: list[Json], blocks: list[Json]) -> None:
    """Add what the user says. After results it joins their message, as it does in the Messages API."""
    if _trailing_results(messages):
        messages[-1]["content"] += blocks
    else:
        messages.append({"role": "user", "content": blocks})


def _trailing_results(messages: list[Json]) -> list[Json]:
    if not messages or any(block["type"] != "tool_result" for block in messages[-1]["content"]):
        return []
    return list(messages[-1]["content"])


def _return_media(messages: list[Json], blocks: list[Json]) -> list[Json]:
    """Move images and PDFs back into the results that they follow, and return the other blocks.

    A tool message holds only text, so its media opens the next user message. A text ahead of some media that names a
    call's id is their label. Without one, they go to the last result.
    """
    results = _trailing_results(messages)
    if not results:
        return blocks
    owner = results[-1]
    for index, block in enumerate(blocks):
        if block["type"] in _MEDIA:
            owner["content"].append(block)
            continue
        named = [result for result in results if result["tool_use_id"] in block.get("text", "")]
        media_follows = any(following["type"] in _MEDIA for following in blocks[index + 1 : index + 2])
        if not (named and media_follows):
            return blocks[index:]
        owner = max(named, key=lambda result: len(result["tool_use_id"]))
    return []


def _thinking(thought: str, signature: str) -> Json:
    return {"type": "thinking", "thinking": thought, "signature": signature}


def _call(call_id: str, function: Json) -> Json:
    arguments = function["arguments"]
    with suppress(ValueError):
        arguments = from_json(arguments)
    return {"type": "tool_use", "id": call_id, "name": function["name"], "input": arguments}


def _result(call_id: str, content: str | list[Json]) -> Json:
    blocks = _blocks(content)
    result: Json = {"type": "tool_result", "tool_use_id": call_id, "content": blocks}
    if blocks and blocks[0].get("text", "").startswith(ERROR_PREFIX):
        blocks[0]["text"] = blocks[0]["text"].removeprefix(ERROR_PREFIX)
        result["is_error"] = True
    return result


def _blocks(content: str | list[Json] | None) -> list[Json]:
    if not content:
        return []
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [_block(part) for part in content]


def _block(part: Json) -> Json:
    match part["type"]:
        case "text" | "input_text" | "output_text":
            return {"type": "text", "text": part["text"]}
        case "refusal":
            return {"type": "text", "text": part["refusal"]}
        case "image_url":
            return {"type": "image", "source": _source(part["image_url"]["url"], None)}
        case "input_image":
            return {"type": "image", "source": _source(part.get("image_url"), part.get("file_id"))}
        case "file" | "input_file":
            file = part.get("file", part)
            source = _source(file.get("file_data") or file.get("file_url"), file.get("file_id"))
            return {"type": "document", "source": source, "title": file.get("filename")}
        case _:
            return dict(part)


def _source(url: str | None, file_id: str | None) -> Json:
    if url is None:
        return {"type": "file", "file_id": file_id}
    if not url.startswith("data:"):
        return {"type": "url", "url": url}
    media_type, _, data = url.removeprefix("data:").partition(";base64,")
    return {"type": "base64", "media_type": media_type, "data": data}
