"""Responses and Chat Completions, each as a `Format`."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from stead.testing.errors import Json, Refused
from stead.testing.openai import chat_reply, chat_rules, responses_reply, responses_rules
from stead.testing.openai.cache import Cache, prefixes
from stead.testing.openai.errors import OVERFLOW, check_choice, check_length, error_of, fault_for_stop_reason
from stead.testing.openai.rules import MAX_OUTPUT_TOKENS
from stead.testing.output import Output, generate
from stead.testing.request import Request
from stead.testing.turns import Fault, Reply
from stead.testing.wire import Draft

_OUTPUT_LIMITS = ("max_output_tokens", "max_completion_tokens", "max_tokens")
_CACHE_SCOPE = ("model", "prompt_cache_key", "text", "response_format")


class OpenAIFormat(ABC):
    id_header = "x-request-id"

    def __init__(self) -> None:
        self._cache = Cache()

    @abstractmethod
    def check(self, body: Json, account: str) -> None: ...

    @abstractmethod
    def overflow_message(self, tokens: int, context_window: int) -> str: ...

    @abstractmethod
    def compose(self, output: Output, body: Json, usage: Json, account: str) -> Draft: ...

    def check_headers(self, headers: dict[str, str]) -> None:
        if not _account(headers):
            raise Refused("You didn't provide an API key. Send any key as `Authorization: Bearer <key>`.", 401)

    def accept(self, request: Request, context_window: int) -> Callable[[Reply], Draft]:
        body = request.body
        account = _account(request.headers)
        self.check(body, account)
        _check_cache_options(body)
        prompt = prefixes(request._conversation, [account, *(body.get(name) for name in _CACHE_SCOPE)])
        if prompt[-1].tokens > context_window:
            raise Refused(self.overflow_message(prompt[-1].tokens, context_window), code=OVERFLOW)
        max_tokens = next((body[name] for name in _OUTPUT_LIMITS if body.get(name)), MAX_OUTPUT_TOKENS)

        def spell(reply: Reply) -> Draft:
            output = generate(reply, may_call=body.get("tool_choice") != "none", max_tokens=max_tokens)
            usage = {**self._cache.use(body, prompt, request.at), "output_tokens": output.tokens}
            return self.compose(output, body, usage, account)

        return spell

    def as_fault(self, reply: Reply) -> Fault | None:
        return fault_for_stop_reason(reply)

    def error_body(self, fault: Fault, request_id: str) -> Json:
        return {"error": error_of(fault)}


class ResponsesFormat(OpenAIFormat):
    def check(self, body: Json, account: str) -> None:
        responses_rules.check_request(body, account)

    def overflow_message(self, tokens: int, context_window: int) -> str:
        return "Your input exceeds the context window of this model. Please adjust your input and try again."

    def compose(self, output: Output, body: Json, usage: Json, account: str) -> Draft:
        return responses_reply.compose(output, body, usage, account)


class ChatFormat(OpenAIFormat):
    def check(self, body: Json, account: str) -> None:
        chat_rules.check_request(body, account)

    def overflow_message(self, tokens: int, context_window: int) -> str:
        return (
            f"This model's maximum context length is {context_window} tokens. However, your messages resulted in "
            f"{tokens} tokens. Please reduce the length of the messages."
        )

    def compose(self, output: Output, body: Json, usage: Json, account: str) -> Draft:
        return chat_reply.compose(output, body, usage, account)


def _account(headers: dict[str, str]) -> str:
    """Each key stands for an account of its own. Azure takes the key in `api-key`."""
    return headers.get("authorization", "").removeprefix("Bearer").strip() or headers.get("api-key", "")


def _check_cache_options(body: Json) -> None:
    if body.get("prompt_cache_key") is not None:
        check_length(body["prompt_cache_key"], "prompt_cache_key", 64)
    check_choice(body.get("prompt_cache_retention") or "24h", "prompt_cache_retention", ("in_memory", "24h"))
    check_choice((body.get("prompt_cache_options") or {}).get("ttl", "30m"), "prompt_cache_options.ttl", ("30m", "12h"))
