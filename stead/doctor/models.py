"""Tries a model with a few real requests. No tool of an agent runs."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from decimal import Decimal

from pydantic import BaseModel, ConfigDict, ValidationError

from stead.core import blocks
from stead.core.budget import Usage
from stead.core.messages import Message, ToolDefinition
from stead.core.text import clip, dumps
from stead.doctor.findings import Finding
from stead.model import profiles, size
from stead.model.prompt import Choice, Prompt
from stead.model.protocol import FailureKind, ModelClient, ModelFailure, ModelRequest, Reply

_SECONDS = 180
_REPLY_TOKENS = 2048
_LIKELY_REPLY_TOKENS = 150
_GLANCE_TOKENS = 64
"""For a request whose reply does not matter."""
_FILLER = "This line only fills the prompt, so that it can be cached.\n"
_FILLER_LINES = 340
"""Some models cache nothing under 4,096 tokens."""

_TOOL: ToolDefinition = {
    "name": "get_order",
    "description": "Look up an order's status.",
    "input_schema": {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]},
}
_ASK_FOR_A_CALL = [blocks.from_user([blocks.text("Call get_order for the order A-17, and tell me its status.")])]
_ASK_FOR_JSON = [blocks.from_user([blocks.text("Which city is the capital of France?")])]
_SAY_OK = [blocks.from_user([blocks.text("This is a test of the connection. Call no tool, and say OK.")])]

_ADVICE: dict[FailureKind, str] = {
    "access": "Check the key, the model's name and its `base_url`, and that the account may use this model.",
    "spend_cap": "Add credit to the account, or raise its spend limit.",
    "transient": "Check the address, and that the provider is up. A run would retry this.",
    "deadline": f"It took over {_SECONDS} seconds. Check the server's load.",
    "overflow": "Give the model's real window, as in Model(..., context_window=8192), or enlarge it on the server.",
    "signature": "The server refuses its own reasoning. Check that no proxy rewrites requests or changes accounts.",
    "invalid": "Check that the model's `api` is one that this server speaks.",
    "permanent": "Change what the message names, or check that the model's `api` is one that this server speaks.",
}


class _Capital(BaseModel):
    model_config = ConfigDict(extra="forbid")

    city: str


@dataclass
class Examination:
    """The requests for one model, and what they have cost so far."""

    choice: Choice
    effort: str | None = None
    agents: dict[str, Prompt] = field(default_factory=dict)
    """The prompt of each agent that runs on this model, by the agent's name."""
    api_key: str | None = field(default=None, repr=False)
    usd: Decimal = Decimal(0)

    @property
    def title(self) -> str:
        return f"{self.choice.model} ({self.choice.endpoint.api}, at {self.choice.endpoint.label})"

    def estimate(self) -> tuple[Decimal, Decimal]:
        """What the requests are likely to cost, and the most that they can."""
        likely = most = Decimal(0)
        requests = [(self._with_a_tool(), _REPLY_TOKENS)] * 2 + [(self._with_a_schema(), _REPLY_TOKENS)]
        for prompt, max_tokens in requests + [(prompt, _GLANCE_TOKENS) for prompt in self.agents.values()]:
            written = min(max_tokens, _LIKELY_REPLY_TOKENS)
            likely += prompt.tariff.cost(Usage(input_tokens=prompt.size // 4, output_tokens=written))
            most += prompt.tariff.worst(size.of_prompt(prompt).most + max_tokens + 500, max_tokens).usd
        return likely, most

    async def findings(self, client: ModelClient) -> AsyncIterator[Finding]:
        for lack in profiles.of(self.choice.model, self.choice.endpoint).lacks:
            yield Finding("note", "Does without", f"{lack}.")
        try:
            first = await self._ask(client, self._with_a_tool(), _ASK_FOR_A_CALL)
        except ModelFailure as failure:
            yield _failed("Tool call", failure)
            yield Finding("skip", "The rest", "The first request has to work.")
            return
        for warning in first.warnings:
            yield Finding("note", "Warning", warning)
        if first.calls and not first.unreadable:
            yield Finding("ok", "Tool call", f"It called {clip(first.calls[0]['name'], 100)}.")
            for finding in await self._second_step(client, first):
                yield finding
        else:
            advice = "Choose a model that calls tools. A local server needs a template for them, as with --jinja."
            yield Finding("FAIL", "Tool call", f"{_described(first)} {advice}")
            yield Finding("skip", "Second step", "It needs a call, and so does the check of the cache.")
        yield await self._structured_answer(client)
        for agent, prompt in self.agents.items():
            yield await self._own_prompt(client, agent, prompt)

    async def _second_step(self, client: ModelClient, first: Reply) -> list[Finding]:
        results = [blocks.tool_result(call["id"], [blocks.text("Shipped.")], is_error=False) for call in first.calls]
        messages: list[Message] = [*_ASK_FOR_A_CALL, {"role": "assistant", "content": first.blocks}]
        try:
            second = await self._ask(client, self._with_a_tool(), [*messages, blocks.from_user(results)])
        except ModelFailure as failure:
            return [_failed("Second step", failure)]
        step = Finding("ok", "Second step", "It took the result. The first step had no reasoning to send back.")
        if any("thinking" in block["type"] for block in first.blocks):
            step = Finding("ok", "Second step", "It took the result, and the first step's reasoning.")
        if not second.usage.tokens:
            why = "The server reports no usage, so each call is charged its worst case. Turn usage on in its streams."
            return [step, Finding("note", "Cache", why)]
        if read := second.usage.cache_read_tokens:
            return [
                step,
                Finding("ok", "Cache", f"{read:,} of {second.usage.prompt_tokens:,} tokens were read from it."),
            ]
        why = "Nothing was read from it, so each step may pay for its whole prompt. Check for a proxy that defeats it."
        return [step, Finding("note", "Cache", why)]

    async def _structured_answer(self, client: ModelClient) -> Finding:
        subject = "Structured answer"
        prompt = self._with_a_schema()
        try:
            reply = await self._ask(client, prompt, _ASK_FOR_JSON)
            _Capital.model_validate_json(blocks.bare_json(reply.text))
        except ModelFailure as failure:
            return _failed(subject, failure)
        except ValidationError:
            advice = "That is not the JSON that was asked for. Choose another model for `output=` and for rubrics."
            return Finding("FAIL", subject, f"{_described(reply)} {advice}")
        if prompt.output_format:
            return Finding("ok", subject, "It fits its schema.")
        return Finding("ok", subject, "It fits its schema, which only the prompt can ask for here.")

    async def _own_prompt(self, client: ModelClient, agent: str, prompt: Prompt) -> Finding:
        subject = f"Agent {agent}"
        try:
            await self._ask(client, prompt, _SAY_OK, _GLANCE_TOKENS)
        except ModelFailure as failure:
            return _failed(subject, failure)
        return Finding("ok", subject, "Its prompt, tools and options are accepted.")

    async def _ask(
        self, client: ModelClient, prompt: Prompt, messages: list[Message], max_tokens: int = _REPLY_TOKENS
    ) -> Reply:
        if prompt.context_window:
            max_tokens = min(max_tokens, prompt.context_window // 4)
        request = ModelRequest(
            purpose="step",
            prompt=prompt,
            messages=messages,
            max_tokens=max_tokens,
            seconds=_SECONDS,
            api_key=self.api_key,
        )
        reply = await client.call(request)
        self.usd += prompt.tariff.cost(reply.usage, reply.hour_cache_tokens)
        return reply

    def _with_a_tool(self) -> Prompt:
        lines = min(_FILLER_LINES, self.choice.context_tokens // 30)
        return self._prompt(f"{_FILLER * lines}Use your tools to answer.", [_TOOL], None)

    def _with_a_schema(self) -> Prompt:
        schema = _Capital.model_json_schema()
        enforced = profiles.of(self.choice.model, self.choice.endpoint).enforceable(schema)
        return self._prompt(f"Reply with only a JSON value that satisfies this schema:\n{dumps(schema)}", [], enforced)

    def _prompt(self, system: str, tools: list[ToolDefinition], output_format: dict[str, object] | None) -> Prompt:
        fields = dict(self.choice) | {"output_format": output_format}
        return Prompt(**fields, system=system, tools=tools, versions={}, effort=self.effort)


def _failed(subject: str, failure: ModelFailure) -> Finding:
    return Finding("FAIL", subject, f"{failure.with_request_id} {_ADVICE[failure.kind]}")


def _described(reply: Reply) -> str:
    return f"It stopped with {reply.stop_reason}, and said {clip(reply.text, 200)!r}."
