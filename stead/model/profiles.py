"""What each endpoint can do with each model, going by the server's host and the model's name.

A server that is not known is taken to offer only what nearly all servers of its format do.
"""

import dataclasses
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal, TypeVar, get_args

from stead.model import messages_schemas, openai_schemas
from stead.model.endpoint import Endpoint

Effort = Literal["low", "medium", "high", "xhigh", "max"]
T = TypeVar("T")

_ALL_EFFORTS: tuple[str, ...] = get_args(Effort)
_EFFORTS: dict[str, tuple[str, ...]] = {
    r"gpt-[34]|chatgpt|gpt-5-chat": (),
    r"gpt-5\.\d-chat": ("medium",),
    r"gpt-5-pro": ("high",),
    r"gpt-5\.[2-5]-pro": ("medium", "high", "xhigh"),
    r"gpt-5\.[2-5]": ("low", "medium", "high", "xhigh"),
    r"gpt-5(\.1)?($|-)|o[134]($|-)|gpt-oss|gemini|grok": ("low", "medium", "high"),
}
_OUTPUT_LIMITS: dict[str, int | None] = {
    r"gpt-3\.5|gpt-4-turbo|gpt-4o-2024-05-13": 4096,
    r"gpt-4o|chatgpt-4o|gpt-5(\.\d)?-chat": 16_384,
    r"gpt-4\.1": 32_768,
    r"gpt-5($|[.-])(?!pro)": 128_000,
    r"o[134]($|-)": 100_000,
    r"gemini-2\.0|deepseek-chat": 8192,
    r"gemini-(2\.5|3)": 65_536,
}
_CLAUDE_OUTPUT_LIMITS: dict[str, int | None] = {
    r".*claude-\w+-4-5": 64_000,
    r".*claude-(opus|sonnet|fable)-5": 128_000,
}
_OPENAI_MODEL = re.compile(r"gpt-\d|chatgpt|o[134]($|-)")
_DOES_NOT_REASON = re.compile(r"gpt-[34]|chatgpt|gpt-5-chat")
_NO_REASONING_WITH_CHAT_TOOLS = re.compile(r"gpt-(5\.[4-9]|[6-9])")
_INSTRUCTIONS_NOT_CACHED = re.compile(r"gpt-(6\.[2-9]|[7-9])")
_TEXT_ONLY = re.compile(r"gpt-3\.5|o3-mini|gpt-oss|deepseek-(chat|reasoner)")
_MISTRAL_MODEL = re.compile(r"mistral|mixtral|ministral|magistral|devstral|codestral|pixtral")
_AZURE = (".openai.azure.com", ".services.ai.azure.com", ".cognitiveservices.azure.com")


@dataclass(frozen=True, kw_only=True)
class Profile:
    """The defaults describe Anthropic's own API."""

    schema_rules: Callable[[dict[str, Any]], dict[str, Any] | None] | None = messages_schemas.enforceable
    """Rewrites an answer's schema for the endpoint. None when it enforces no schema."""
    schema_with_tools: bool = True
    """False where a schema is refused beside tools, or would keep the model from calling them."""
    images: bool = True
    documents: bool = True
    files_in_results: bool = True
    deferred_tools: bool = True
    cache_breakpoints: bool = True
    efforts: tuple[str, ...] = _ALL_EFFORTS
    reasons_with_tools: bool = True
    output_limit: int | None = None
    tool_limit: int | None = None
    request_bytes: int | None = None

    # How OpenAI's formats are spelled on this endpoint.
    origin: str = ""
    """Marks the parts of a reply that only this server can read."""
    call_ids: re.Pattern[str] = re.compile(r"[a-zA-Z0-9_-]{1,40}")
    max_tokens_field: str = "max_tokens"
    asks_for_usage: bool = True
    encrypted_reasoning: bool = False
    reasoning_summaries: bool = False
    system_in_input: bool = False
    needs_thought_signature: bool = False
    needs_reasoning_content: bool = False

    def enforceable(self, schema: dict[str, Any]) -> dict[str, Any] | None:
        """An answer's schema as the endpoint can enforce it, or None when it cannot."""
        if self.schema_rules is None:
            return None
        return self.schema_rules(schema)

    def enforces_answers(self, *, with_tools: bool) -> bool:
        return self.schema_rules is not None and (self.schema_with_tools or not with_tools)

    @property
    def lacks(self) -> tuple[str, ...]:
        """What Stead does without on this endpoint, in words for a person."""
        checked = "the model is told the schema, and Stead checks its answer"
        efforts = ", ".join(effort for effort in _ALL_EFFORTS if effort not in self.efforts)
        has = {
            f"enforced answers: {checked}": self.schema_rules is not None,
            f"enforced answers beside tools: {checked}": self.schema_rules is None or self.schema_with_tools,
            "images: the model is told that one was left out": self.images,
            "PDFs: their text is sent, without pictures": self.documents,
            "deferred tools: loading a tool changes the prompt, and so empties the cache": self.deferred_tools,
            "the one-hour cache: the server's own caching applies": self.cache_breakpoints,
            f"effort {efforts}: the nearest that the model has is sent, if any": not efforts,
            'reasoning beside tools: it is turned off, which api="responses" avoids': self.reasons_with_tools,
        }
        return tuple(words for words, is_there in has.items() if not is_there)


@lru_cache(maxsize=256)
def of(name: str, endpoint: Endpoint) -> Profile:
    if endpoint.api == "messages":
        return _messages(name.lower(), endpoint)
    return _openai(name.lower(), endpoint)


def _messages(name: str, endpoint: Endpoint) -> Profile:
    output_limit = _first_match(_CLAUDE_OUTPUT_LIMITS, name, None)
    if endpoint.provider == "bedrock":
        return Profile(schema_rules=None, request_bytes=20_000_000, output_limit=output_limit)
    if endpoint.provider == "vertex":
        return Profile(request_bytes=30_000_000, output_limit=output_limit)
    if endpoint.host in (None, "api.anthropic.com") or "claude" in name:
        return Profile()
    # Other servers of this format, such as llama.cpp, skip the blocks that they do not know.
    return Profile(documents=False, files_in_results=False, deferred_tools=False, schema_with_tools=False)


def _openai(name: str, endpoint: Endpoint) -> Profile:
    host = endpoint.host or "api.openai.com"
    model = re.sub(r"^(.*/|openai\.|ft:)", "", name)  # Gateways and fine-tuning put a prefix before the name.
    is_azure = host.endswith(_AZURE)
    is_router = host == "openrouter.ai"
    is_mistral = host == "api.mistral.ai" or bool(_MISTRAL_MODEL.search(model))
    is_openai_model = host == "api.openai.com" or bool(_OPENAI_MODEL.match(model))
    profile = Profile(
        schema_rules=openai_schemas.enforceable,
        schema_with_tools=is_openai_model or is_azure,
        images=not _TEXT_ONLY.match(model) and host != "api.deepseek.com",
        documents=(is_openai_model and not _TEXT_ONLY.match(model)) or is_router,
        deferred_tools=False,
        cache_breakpoints=False,
        efforts=_first_match(_EFFORTS, model, _ALL_EFFORTS),
        output_limit=_first_match(_OUTPUT_LIMITS, model, None),
        tool_limit=128,
        origin=f"{endpoint.api} {host}",
    )
    if endpoint.api == "responses":
        return dataclasses.replace(
            profile,
            documents=profile.documents or is_azure,
            call_ids=re.compile(r"[a-zA-Z0-9_-]{1,64}"),
            encrypted_reasoning=not _DOES_NOT_REASON.match(model),
            reasoning_summaries=bool(_OPENAI_MODEL.match(model)) and not _DOES_NOT_REASON.match(model),
            system_in_input=bool(_INSTRUCTIONS_NOT_CACHED.match(model)),
        )

    profile = dataclasses.replace(profile, files_in_results=False, documents=profile.documents and not is_azure)
    if is_router:  # It translates for the model's own provider, so that provider's spellings do not apply.
        return dataclasses.replace(profile, cache_breakpoints="claude" in model)
    if is_mistral:
        return dataclasses.replace(
            profile, call_ids=re.compile(r"[a-zA-Z0-9]{9}"), asks_for_usage=host != "api.mistral.ai" and not is_azure
        )
    if is_openai_model or is_azure:
        return dataclasses.replace(
            profile,
            max_tokens_field="max_completion_tokens",
            reasons_with_tools=not _NO_REASONING_WITH_CHAT_TOOLS.match(model),
        )
    if host == "api.deepseek.com":
        return dataclasses.replace(profile, schema_rules=None, needs_reasoning_content=True)
    return dataclasses.replace(profile, needs_thought_signature="gemini" in model)


def _first_match(table: dict[str, T], model: str, otherwise: T) -> T:
    return next((value for pattern, value in table.items() if re.match(pattern, model)), otherwise)
