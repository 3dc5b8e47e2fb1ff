"""What the Chat Completions API requires of a request."""

from stead.testing.errors import Json, Refused
from stead.testing.openai import rules
from stead.testing.openai.errors import check_choice, check_fields, check_length
from stead.testing.openai.seals import subject_of
from stead.testing.openai.traits import Traits

MAX_TOOLS = 128
MAX_CALL_ID = 40

# For each role: its required fields, its other fields, and the types of its content's parts.
_ROLES: dict[str, tuple[set[str], set[str], tuple[str, ...]]] = {
    "system": ({"content"}, set(), ("text",)),
    "developer": ({"content"}, set(), ("text",)),
    "user": ({"content"}, set(), ("text", "image_url", "file", "input_audio")),
    "assistant": (set(), {"audio", "content", "reasoning_content", "refusal", "tool_calls"}, ("text", "refusal")),
    "tool": ({"content", "tool_call_id"}, set(), ("text",)),
}
# What Gemini takes in place of a signature, on a call that another model made.
_PLACEHOLDER_SIGNATURES = ("skip_thought_signature_validator", "context_engineering_is_the_way_to_go")


def check_request(body: Json, account: str) -> None:
    # Imported late, since that takes seconds.
    from openai.types.chat.completion_create_params import CompletionCreateParamsBase

    check_fields(body, "", {"model", "messages"}, {"stream", *CompletionCreateParamsBase.__annotations__})
    traits = Traits(body["model"])
    _check_options(body, traits)
    _check_tools(body, traits)
    messages = body["messages"]
    _check_not_empty(messages, "messages")
    for index, message in enumerate(messages):
        _check_message(message, f"messages[{index}]", traits)
    _check_order(messages)
    if traits.needs_thought_signatures:
        _check_signatures(messages, account)


def _check_not_empty(array: list[Json] | None, path: str) -> None:
    if array == []:
        raise Refused(f"Invalid '{path}': empty array. Expected an array with minimum length 1.", code="empty_array")


def _check_options(body: Json, traits: Traits) -> None:
    rules.check_sampling(body, body.get("reasoning_effort"), "reasoning_effort")
    if body.get("max_tokens") is not None and traits.reasons:
        raise rules.unsupported("max_tokens", "Use 'max_completion_tokens' instead.")
    if body.get("max_tokens") is not None and body.get("max_completion_tokens") is not None:
        raise Refused("Setting 'max_tokens' and 'max_completion_tokens' at the same time is not supported.")
    rules.check_output_limit(body, "max_tokens", 1)
    rules.check_output_limit(body, "max_completion_tokens", 1)
    if body.get("stream_options") and not body.get("stream"):
        raise Refused("The 'stream_options' parameter is only allowed when 'stream' is enabled.")
    if "web_search_options" in body and "search" not in traits.model:
        raise Refused("Web search options not supported with this model.")
    output = body.get("response_format") or {"type": "text"}
    check_choice(output["type"], "response_format.type", ("text", "json_object", "json_schema"))
    if output["type"] == "json_schema":
        check_fields(output, "response_format.", {"type", "json_schema"}, set())
        path = "response_format.json_schema."
        check_fields(output["json_schema"], path, {"name"}, {"description", "schema", "strict"})
        rules.check_output_schema(output["json_schema"], path)


def _check_tools(body: Json, traits: Traits) -> None:
    tools = body.get("tools")
    _check_not_empty(tools, "tools")
    if tools is None:
        for name in ("tool_choice", "parallel_tool_calls"):
            if body.get(name) is not None:
                raise Refused(f"Invalid value for '{name}': '{name}' is only allowed when 'tools' are specified.")
        return
    if len(tools) > MAX_TOOLS:
        message = f"Invalid 'tools': array too long. Expected an array with maximum length {MAX_TOOLS}."
        raise Refused(message, code="array_above_max_length")
    if traits.gpt_version >= (5, 4) and (body.get("reasoning_effort") or traits.default_effort) != "none":
        raise Refused(
            f"Function tools with reasoning_effort are not supported for {traits.model} in /v1/chat/completions. "
            "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
        )
    for index, tool in enumerate(tools):
        check_fields(tool, f"tools[{index}].", {"type", "function"}, set())
        path = f"tools[{index}].function."
        check_fields(tool["function"], path, {"name"}, {"description", "parameters", "strict"})
        rules.check_function(tool["function"], path)
    choice = body.get("tool_choice") or "auto"
    if isinstance(choice, str):
        check_choice(choice, "tool_choice", ("none", "auto", "required"))
        return
    check_choice(choice["type"], "tool_choice.type", ("function", "allowed_tools"))
    names = [tool["function"]["name"] for tool in tools]
    if choice["type"] == "function" and choice["function"]["name"] not in names:
        raise Refused(f"Invalid value for 'tool_choice': no function named {choice['function']['name']!r} in 'tools'.")


def _check_message(message: Json, path: str, traits: Traits) -> None:
    role = message["role"]
    check_choice(role, f"{path}.role", tuple(_ROLES))
    if role in ("system", "developer") and not traits.takes_instructions:
        complaint = f"Unsupported value: '{path}.role' does not support {role!r} with this model."
        raise Refused(complaint, code="unsupported_value")
    required, optional, part_types = _ROLES[role]
    extras = {"extra_content"} if traits.is_gemini else set()
    check_fields(message, f"{path}.", required, {"role", "name", *optional, *extras})
    content = message.get("content")
    if content is None and not (message.get("tool_calls") or message.get("refusal") or message.get("audio")):
        raise Refused(f"Invalid value for '{path}.content': expected a string, got null.")
    if not isinstance(content, str | None):
        _check_not_empty(content, f"{path}.content")
        for index, part in enumerate(content):
            if part["type"] == "image_url" and role != "user":
                raise Refused(f"Invalid '{path}'. Image URLs are only allowed for messages with role 'user'.")
            check_choice(part["type"], f"{path}.content[{index}].type", part_types)
            _check_part(part, f"{path}.content[{index}]", traits)
    _check_not_empty(message.get("tool_calls"), f"{path}.tool_calls")
    for index, call in enumerate(message.get("tool_calls") or []):
        _check_call(call, f"{path}.tool_calls[{index}].", extras)


def _check_part(part: Json, path: str, traits: Traits) -> None:
    kind = part["type"]
    check_fields(part, f"{path}.", {"type", kind}, {"prompt_cache_breakpoint"})
    if kind == "image_url":
        rules.check_image_url(part[kind]["url"], f"{path}.image_url.url")
    elif kind == "file":
        check_fields(part[kind], f"{path}.file.", set(), {"file_data", "file_id", "filename"})
        rules.check_file(part[kind], f"{path}.file")
    elif kind == "input_audio" and "audio" not in traits.model:
        complaint = f"Invalid '{path}'. Content blocks are expected to be either text or image_url type."
        raise Refused(complaint, code="invalid_value")


def _check_call(call: Json, path: str, extras: set[str]) -> None:
    check_fields(call, path, {"id", "type", "function"}, extras)
    check_length(call["id"], f"{path}id", MAX_CALL_ID)
    check_fields(call["function"], f"{path}function.", {"name", "arguments"}, set())
    rules.check_name(call["function"]["name"], f"{path}function.name")
    if not isinstance(call["function"]["arguments"], str):
        raise Refused(f"Invalid type for '{path}function.arguments': expected a string.", code="invalid_type")


def _check_order(messages: list[Json]) -> None:
    due: set[str] = set()
    for index, message in enumerate(messages):
        if message["role"] == "tool":
            if message["tool_call_id"] not in due:
                raise Refused(
                    f"Invalid parameter: messages[{index}] has role 'tool', so it must be the one response to a call "
                    f"in a preceding message with 'tool_calls'. Not found there: {message['tool_call_id']}"
                )
            due.remove(message["tool_call_id"])
            continue
        if due:
            break
        ids = [call["id"] for call in message.get("tool_calls") or []]
        due = set(ids)
        if len(due) < len(ids):
            raise Refused(f"Invalid parameter: duplicate value for 'tool_call_id' in messages[{index}].tool_calls.")
    if due:
        raise Refused(
            "An assistant message with 'tool_calls' must be followed by tool messages responding to each "
            f"'tool_call_id'. The following tool_call_ids did not have response messages: {', '.join(sorted(due))}"
        )


def _check_signatures(messages: list[Json], account: str) -> None:
    """Gemini wants the signature back on the first call of each reply since the user last spoke."""
    for message in reversed(messages):
        if message["role"] == "user":
            return
        for call in (message.get("tool_calls") or [])[:1]:
            signature = call.get("extra_content", {}).get("google", {}).get("thought_signature")
            if not signature:
                raise Refused(
                    "Function call is missing a thought_signature in functionCall parts. "
                    f"Additional data: function call `{call['function']['name']}`."
                )
            if signature not in _PLACEHOLDER_SIGNATURES and subject_of(signature, account) is None:
                raise Refused("Corrupted thought signature.")
