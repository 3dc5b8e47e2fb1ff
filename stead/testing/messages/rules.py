"""What the API requires of a request's parameters and of the order of its messages."""

import functools
import re

from stead.testing.errors import Json, Refused, check_fields
from stead.testing.json_schema import schema_problem
from stead.testing.messages.prompt import Prompt, Turn
from stead.testing.messages.schemas import check_strict
from stead.testing.messages.traits import MAX_OUTPUT_TOKENS, Traits

MAX_MESSAGES = 100_000
MAX_DEFERRED_TOOLS = 10_000
WAIT_TOOL = "wait_20261101"
BINDING_BETA = "thinking-binding-controls-2026-08-01"
UPDATES_BETA = "thinking-display-updates-2026-08-18"

_TOOL_OPTIONS = {
    "allowed_callers",
    "cache_control",
    "defer_loading",
    "description",
    "eager_input_streaming",
    "input_examples",
    "strict",
    "type",
}
_TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,128}")
_PROPERTY_KEY = re.compile(r"[a-zA-Z0-9_.-]{1,64}")


@functools.cache
def known_parameters() -> dict[str, set[str]]:
    """The request fields that Anthropic's SDK declares, for the stable API and for the beta one.

    The SDK is imported late. That takes seconds, which a test that only wants `make_context` should not pay.
    """
    from anthropic.types import message_create_params as stable
    from anthropic.types.beta import message_create_params as beta

    kinds = {"stable": stable.MessageCreateParamsBase, "beta": beta.MessageCreateParamsBase}
    return {name: {"stream", *kind.__annotations__} for name, kind in kinds.items()}


def check_parameters(body: Json, betas: str, *, counting: bool) -> None:
    for name in ("temperature", "top_p", "top_k"):
        if name in body:
            raise Refused(f"`{name}` is not supported in this version of the API. Remove it from the request.")
    required = {"model", "messages"}
    if not counting:
        required.add("max_tokens")
    check_fields(body, "", required, known_parameters()["beta" if betas else "stable"])
    if not counting and not (isinstance(body["max_tokens"], int) and 0 <= body["max_tokens"] <= MAX_OUTPUT_TOKENS):
        raise Refused(f"max_tokens: {body['max_tokens']!r} is not an integer from 0 to {MAX_OUTPUT_TOKENS}")
    if not 1 <= len(body["messages"]) <= MAX_MESSAGES:
        raise Refused(f"messages: at least one message is required, and at most {MAX_MESSAGES} are allowed")
    traits = Traits.of(body["model"])
    output = body.get("output_config") or {}
    if output.get("effort") not in (None, *traits.efforts):
        raise Refused(
            f"This model does not support effort level {output['effort']!r}. "
            f"Supported levels: {', '.join(traits.efforts) or 'none'}."
        )
    _check_thinking(body, betas, traits)
    _check_tools(body.get("tools") or [])
    _check_tool_choice(body, traits)
    check_strict(body, traits)


def _check_thinking(body: Json, betas: str, traits: Traits) -> None:
    thinking = body.get("thinking")
    if thinking is None:
        return
    if thinking["type"] not in traits.thinking_types:
        raise Refused(
            f'"thinking.type.{thinking["type"]}" is not supported for this model. '
            f"Use {' or '.join(traits.thinking_types)}."
        )
    if thinking["type"] == "enabled" and not 1024 <= thinking["budget_tokens"] < body.get("max_tokens", float("inf")):
        raise Refused("thinking.budget_tokens: must be at least 1024 and less than `max_tokens`")
    if "block_binding" in thinking and BINDING_BETA not in betas:
        raise Refused(f"thinking.block_binding: Extra inputs are not permitted without the beta {BINDING_BETA}")
    if thinking.get("display") == "updates" and UPDATES_BETA not in betas:
        raise Refused(f"thinking.display: 'updates' requires the beta {UPDATES_BETA}")


def _check_tools(tools: list[Json]) -> None:
    for index, tool in enumerate(tools):
        if tool.get("defer_loading") and tool.get("cache_control"):
            raise Refused(f"tools.{index}: a tool with `defer_loading` cannot have `cache_control`")
        if tool.get("type") not in (None, "custom"):
            continue
        path = f"tools.{index}.custom."
        check_fields(tool, path, {"name", "input_schema"}, _TOOL_OPTIONS)
        if not _TOOL_NAME.fullmatch(tool["name"]):
            raise Refused(f"{path}name: String should match pattern '^{_TOOL_NAME.pattern}$'")
        _check_input_schema(tool["input_schema"], f"{path}input_schema")
    names = [tool["name"] for tool in tools if "name" in tool]
    if len(set(names)) < len(names):
        raise Refused("tools: Tool names must be unique.")
    deferred = sum(bool(tool.get("defer_loading")) for tool in tools)
    if tools and deferred == len(tools):
        raise Refused("tools: At least one tool must have defer_loading=false. All tools cannot be deferred.")
    if deferred > MAX_DEFERRED_TOOLS:
        raise Refused(f"tools: At most {MAX_DEFERRED_TOOLS} tools can be deferred.")


def _check_input_schema(schema: Json, path: str) -> None:
    if schema.keys() & {"oneOf", "anyOf", "allOf"}:
        raise Refused(f"{path}: input_schema does not support oneOf, allOf, or anyOf at the top level")
    if schema.get("type") != "object":
        raise Refused(f"{path}.type: Input should be 'object'")
    if problem := schema_problem(schema):
        raise Refused(f"{path}: JSON schema is invalid. It must match JSON Schema draft 2020-12: {problem}")
    if not all(_PROPERTY_KEY.fullmatch(key) for key in schema.get("properties", {})):
        raise Refused(f"{path}.properties: Property keys should match pattern '^{_PROPERTY_KEY.pattern}$'")


def _check_tool_choice(body: Json, traits: Traits) -> None:
    choice = body.get("tool_choice") or {"type": "auto"}
    if choice["type"] not in ("auto", "none", "any", "tool"):
        raise Refused("tool_choice.type: Input should be 'auto', 'none', 'any' or 'tool'")
    if choice["type"] in ("any", "tool") and not traits.takes_forced_tools:
        raise Refused('tool_choice: type "tool" and "any" are not supported for this model.')
    if choice["type"] == "tool" and all(tool.get("name") != choice["name"] for tool in body.get("tools") or []):
        raise Refused(f"tool_choice: Tool {choice['name']!r} not found in provided tools")


def check_order(body: Json, prompt: Prompt, paused: set[bytes]) -> None:
    """Check the order of roles, calls and results.

    `paused` holds the last block of each reply that stopped with pause_turn.
    """
    traits = Traits.of(body["model"])
    turns = prompt.turns
    for position, turn in enumerate(turns):
        if turn.role != "system":
            continue
        if not traits.takes_system_messages:
            raise Refused(f"messages.{turn.index}: role 'system' is not supported on this model")
        if position == 0 or turns[position - 1].role != "user":
            raise Refused(f"messages.{turn.index}: role 'system' must follow a 'user' message")
        if position + 1 < len(turns) and turns[position + 1].role != "assistant":
            raise Refused(f"messages.{turn.index}: role 'system' must precede an 'assistant' message or end the array")
    _check_calls(turns, can_wait=any(tool.get("type") == WAIT_TOOL for tool in body.get("tools") or []))
    last = turns[-1].blocks[-1]
    resumes = last.digest in paused or last.type == "server_tool_use"
    if turns[-1].role == "assistant" and not traits.takes_prefill and not resumes:
        raise Refused(
            "This model does not support assistant message prefill. The conversation must end with a user message."
        )


def _check_calls(turns: list[Turn], *, can_wait: bool) -> None:
    running: set[str] = set()
    due: set[str] = set()
    caller = 0
    for turn in turns:
        if turn.role == "assistant":
            caller = turn.index
            for block in turn.blocks:
                if block.type == "tool_use":
                    if block.id in due:
                        raise Refused(f"messages.{caller}: `tool_use` ids must be unique: {block.id}")
                    due.add(block.id)
            continue
        for block in turn.blocks:
            if block.type != "tool_result":
                if due:
                    break
                continue
            if block.id not in due and block.id not in running:
                raise Refused(
                    f"messages.{turn.index}: unexpected `tool_use_id` found in `tool_result` blocks: {block.id}. "
                    "Each `tool_result` block must be the single result of a `tool_use` block in the previous message."
                )
            due.discard(block.id)
            running.discard(block.id)
            if block.running:
                if not can_wait:
                    raise Refused(f"messages.{turn.index}: status 'running' requires the `{WAIT_TOOL}` tool")
                running.add(block.id)
        if due:
            break
    if due:
        raise Refused(
            f"messages.{caller}: `tool_use` ids were found without `tool_result` blocks immediately after: "
            f"{', '.join(sorted(due))}. Each `tool_use` block must have a corresponding `tool_result` block "
            "at the start of the next message."
        )
