"""What the Responses API requires of a request."""

from stead.testing.errors import Json, Refused
from stead.testing.openai import rules
from stead.testing.openai.conversation import items_of
from stead.testing.openai.errors import check_choice, check_fields, check_length
from stead.testing.openai.seals import subject_of

MAX_ID = 64
MIN_OUTPUT_TOKENS = 16

_TOOL_OPTIONS = {"allowed_callers", "defer_loading", "description", "output_schema", "parameters", "strict"}
_REASONING_OPTIONS = {"context", "effort", "experimental", "generate_summary", "mode", "summary"}
# For each type of item: how its id starts, its required fields and its other fields.
_ITEMS: dict[str, tuple[str, set[str], set[str]]] = {
    "message": ("msg", {"role", "content"}, {"phase"}),
    "reasoning": ("rs", {"summary"}, {"content", "encrypted_content"}),
    "function_call": ("fc", {"call_id", "name", "arguments"}, {"caller", "namespace"}),
    "function_call_output": ("fc", {"call_id", "output"}, {"caller", "name", "namespace"}),
}
_PARTS: dict[str, tuple[set[str], set[str]]] = {
    "input_text": ({"text"}, {"prompt_cache_breakpoint"}),
    "input_image": (set(), {"detail", "file_id", "image_url", "prompt_cache_breakpoint"}),
    "input_file": (set(), {"detail", "file_data", "file_id", "file_url", "filename", "prompt_cache_breakpoint"}),
    "output_text": ({"text"}, {"annotations", "logprobs"}),
    "refusal": ({"refusal"}, set()),
}
_INPUT_PARTS = ("input_text", "input_image", "input_file")
_OUTPUT_PARTS = ("output_text", "refusal")
# Items of server tools and compaction, which the fake never produces, pass unchecked.
_UNCHECKED = ("_call", "_output", "_tools", "_request", "_response", "compaction")


def check_request(body: Json, account: str) -> None:
    # Imported late, since that takes seconds.
    from openai.types.responses.response_create_params import ResponseCreateParamsBase

    check_fields(body, "", {"model", "input"}, {"stream", *ResponseCreateParamsBase.__annotations__})
    for name in ("previous_response_id", "conversation"):
        if body.get(name):
            raise Refused(f"FakeModel stores no responses, so it cannot follow '{name}'. Send the whole input.")
    _check_options(body)
    _check_tools(body)
    items = items_of(body)
    is_stored = body.get("store") is not False
    for index, item in enumerate(items):
        _check_item(item, f"input[{index}]", is_stored)
        if item.get("type") == "reasoning":
            _check_reasoning(item, account, is_stored)
            _check_following(item, items[index + 1 : index + 2], is_stored)
    _check_calls(items)


def _check_options(body: Json) -> None:
    reasoning = body.get("reasoning") or {}
    check_fields(reasoning, "reasoning.", set(), _REASONING_OPTIONS)
    rules.check_sampling(body, reasoning.get("effort"), "reasoning.effort")
    rules.check_output_limit(body, "max_output_tokens", MIN_OUTPUT_TOKENS)
    check_fields(body.get("stream_options") or {}, "stream_options.", set(), {"include_obfuscation"})
    text = body.get("text") or {}
    check_fields(text, "text.", set(), {"format", "verbosity"})
    output = text.get("format") or {"type": "text"}
    check_choice(output["type"], "text.format.type", ("text", "json_object", "json_schema"))
    if output["type"] == "json_schema":
        check_fields(output, "text.format.", {"type", "name", "schema"}, {"description", "strict"})
        rules.check_output_schema(output, "text.format.")


def _check_tools(body: Json) -> None:
    tools = body.get("tools") or []
    for index, tool in enumerate(tools):
        if tool["type"] == "function":
            check_fields(tool, f"tools[{index}].", {"type", "name"}, _TOOL_OPTIONS)
            rules.check_function(tool, f"tools[{index}].")
    can_search = any(tool["type"] == "tool_search" for tool in tools)
    if not can_search and any(tool.get("defer_loading") for tool in tools):
        raise Refused("Invalid Value: 'tools.defer_loading'. Deferred tools require tools.tool_search.")
    choice = body.get("tool_choice") or "auto"
    if isinstance(choice, str):
        check_choice(choice, "tool_choice", ("none", "auto", "required"))
    elif choice["type"] in ("none", "auto"):
        raise Refused(f"Invalid value for 'tool_choice.type': {choice['type']!r}.", code="invalid_value")
    elif choice["type"] == "function" and all(tool.get("name") != choice["name"] for tool in tools):
        raise Refused(f"Tool choice {choice['name']!r} not found in 'tools' parameter.")


def _check_item(item: Json, path: str, is_stored: bool) -> None:
    kind = item.get("type", "message")
    if kind == "item_reference" and not is_stored:
        raise _not_stored(item["id"])
    if kind not in _ITEMS:
        if not kind.endswith(_UNCHECKED):
            check_choice(kind, f"{path}.type", tuple(_ITEMS))
        return
    prefix, required, optional = _ITEMS[kind]
    check_fields(item, f"{path}.", required, {"type", "id", "status", *optional})
    if item.get("id") is not None:
        check_length(item["id"], f"{path}.id", MAX_ID)
        if not item["id"].startswith(prefix):
            raise Refused(f"Invalid '{path}.id': {item['id']!r}. Expected an ID that begins with {prefix!r}.")
    if "call_id" in required:
        check_length(item["call_id"], f"{path}.call_id", MAX_ID)
    if kind == "message":
        check_choice(item["role"], f"{path}.role", ("user", "assistant", "system", "developer"))
        allowed = _OUTPUT_PARTS if item["role"] == "assistant" else _INPUT_PARTS
        _check_content(item["content"], f"{path}.content", allowed)
    elif kind == "function_call":
        rules.check_name(item["name"], f"{path}.name")
        if not isinstance(item["arguments"], str):
            raise Refused(f"Invalid type for '{path}.arguments': expected a string.", code="invalid_type")
    elif kind == "function_call_output":
        _check_content(item["output"], f"{path}.output", _INPUT_PARTS)


def _check_content(content: str | list[Json], path: str, allowed: tuple[str, ...]) -> None:
    if isinstance(content, str):
        return
    for index, part in enumerate(content):
        check_choice(part["type"], f"{path}[{index}].type", allowed)
        required, optional = _PARTS[part["type"]]
        check_fields(part, f"{path}[{index}].", {"type", *required}, optional)
        if part["type"] == "input_file":
            rules.check_file(part, f"{path}[{index}]")
        elif part["type"] == "input_image" and not part.get("file_id"):
            rules.check_image_url(part["image_url"], f"{path}[{index}].image_url")


def _check_reasoning(item: Json, account: str, is_stored: bool) -> None:
    if item.get("encrypted_content") is None:
        if item.get("id") and not is_stored:
            raise _not_stored(item["id"])
        return
    sealed_id = subject_of(item["encrypted_content"], account)
    if sealed_id is None:
        raise Refused(
            f"The encrypted content {item['encrypted_content'][:4]}... could not be verified. "
            "Reason: Encrypted content could not be decrypted or parsed.",
            code="invalid_encrypted_content",
        )
    if item.get("id") not in (None, sealed_id):
        raise Refused(
            f"The encrypted content for item {item['id']} could not be verified. "
            "Reason: Encrypted content item_id did not match the target item id.",
            code="invalid_encrypted_content",
        )


def _check_following(item: Json, following: list[Json], is_stored: bool) -> None:
    """Reasoning that has its id must lead up to something of the model's. If it is stored, to that item by its id."""
    if not item.get("id"):
        return
    for after in following:
        is_the_models = after.get("role", "assistant") == "assistant" and after.get("type") != "function_call_output"
        if is_the_models and (after.get("id") or not is_stored):
            return
    raise Refused(f"Item {item['id']!r} of type 'reasoning' was provided without its required following item.")


def _not_stored(item_id: str) -> Refused:
    return Refused(
        f"Item with id {item_id!r} not found. Items are not persisted when `store` is set to false. "
        "Try again with `store` set to true, or remove this item from your input.",
        404,
        code="item_not_found",
    )


def _check_calls(items: list[Json]) -> None:
    due: set[str] = set()
    searches: set[str] = set()
    ids: set[str] = set()
    for item in items:
        if item.get("id") in ids:
            raise Refused(f"Duplicate item found with id {item['id']}. Remove duplicate items from your input.")
        if item.get("id"):
            ids.add(item["id"])
        if item.get("type") == "function_call":
            due.add(item["call_id"])
        elif item.get("type") == "tool_search_call":
            searches.add(item.get("call_id", ""))
        elif item.get("type") == "function_call_output" and item["call_id"] not in searches:
            if item["call_id"] not in due:
                raise Refused(f"No tool call found for function call output with call_id {item['call_id']}.")
            due.remove(item["call_id"])
    if due:
        raise Refused(f"No tool output found for function call {min(due)}.")
