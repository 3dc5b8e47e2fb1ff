"""Whole runs in each wire format. The fake model refuses what that format's real servers refuse."""

import base64
import itertools
import json
from decimal import Decimal

import httpx2
import pytest
from pydantic import BaseModel, Field

from stead import Model, Price, Tool, tool
from stead.core import blocks
from stead.model import portable
from stead.model.connecting import connect
from stead.model.protocol import ModelFailure, Stop
from stead.testing import Call, FakeModel, Fault, Reply
from stead.testing.turns import Thinking
from tests.harness import make_agent
from tests.model import exchange
from tests.model.exchange import APIS, HELLO, definition, endpoint, pdf, png, results_for
from tests.scripts import endless, look

NAMES = {"messages": "claude-sonnet-5-5", "responses": "gpt-5.6", "chat": "gemini-3-pro"}
PRICE = Price(input=2, output=10, cache_read=1, cache_write=3)
SEALS = {"messages": b'"signature"', "responses": b'"encrypted_content"', "chat": b'"thought_signature"'}


def url_of(fake, api):
    return fake.url if api == "messages" else f"{fake.url}/v1"


@pytest.fixture(params=APIS)
def model(request, stead):
    api = request.param
    return Model(NAMES[api], api=api, base_url=url_of(stead.model, api), price=PRICE)


async def test_parallel_calls_run_and_reasoning_is_carried_and_every_token_is_priced(stead, model):
    script = [
        Reply("Looking.", Call("look", n=1), Call("missing"), thinking="One."),
        Reply(Call("look", n=2), thinking="Two."),
        "Done.",
    ]

    run = await stead.play(make_agent(look, model=model, effort="high", instructions="Help them. " * 900), script)

    requests = stead.model.requests
    assert (run["output"], {request.api for request in requests}) == ("Done.", {model.api})
    assert [(result.tool, result.is_error) for result in requests[1].results] == [("look", False), ("missing", True)]
    assert requests[2].raw.count(SEALS[model.api]) == 2
    assert b"skip_thought_signature" not in requests[2].raw
    names = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
    billed = [sum(request.usage[name] for request in requests) for name in names]
    usage = run["usage"]
    assert [usage[f"{kind}_tokens"] for kind in ("input", "output", "cache_read", "cache_write")] == billed
    assert usage["cache_hit_rate"] > 0.5
    cost = sum(tokens * rate for tokens, rate in zip(billed, (2, 10, 1, 3), strict=True))
    assert Decimal(str(usage["usd"])) == Decimal(cost) / 1_000_000


class Line(BaseModel):
    sku: str = Field(max_length=9)
    note: str | None = None


class Order(BaseModel):
    first: Line = Field(description="The first line.")
    count: int = Field(1, ge=1)


async def test_structured_answer_is_enforced_where_it_can_be_and_always_checked(stead, model):
    script = ['{"first": {"sku": "K-4"}, "count": 0}', '{"first": {"sku": "K-4"}, "count": 2}']

    run = await stead.play(make_agent(model=model, output=Order), script)

    warnings = (await stead.events(run, "model_reply"))[0]["warnings"]
    assert run["output"] == {"first": {"sku": "K-4", "note": None}, "count": 2}
    assert (b'"json_schema"' in stead.model.requests[0].raw) == (model.api != "chat") == (not warnings)


async def test_image_and_pdf_reach_the_model_from_a_person_and_from_a_tool(stead, model):
    @tool(effect="read")
    def photograph() -> bytes:
        """Take a photograph."""
        return png()

    files = {"image/png": png(), "application/pdf": pdf("Total 42")}
    attachments = [{"data": base64.b64encode(data).decode(), "media_type": kind} for kind, data in files.items()]

    run = await stead.play(
        make_agent(photograph, model=model), [Reply(Call("photograph")), "Done."], attachments=attachments
    )

    sent = stead.model.requests[1].raw
    takes_pdfs = model.api != "chat"
    assert run["output"] == "Done."
    assert sent.count(base64.b64encode(png())) == 2
    assert (base64.b64encode(files["application/pdf"]) in sent, b"Total 42" in sent) == (takes_pdfs, not takes_pdfs)
    assert bool((await stead.events(run, "model_reply"))[0]["warnings"]) != takes_pdfs


async def test_one_of_many_tools_is_loaded_on_demand(stead, model):
    options = {"input_schema": {}, "handler": lambda ctx, arguments: "Sunny", "effect": "read", "trusted": True}
    tools = [Tool.from_schema(name=f"report_{n}", description="Get a report.", **options) for n in range(140)]
    weather = Tool.from_schema(name="weather", description="Get the forecast.", **options)
    script = [Reply(Call("find_tools", query="forecast"), thinking="Hm."), Reply(Call("weather")), "Done."]

    run = await stead.play(make_agent(*tools, weather, model=model), script)

    first, second, last = stead.model.requests
    assert (run["output"], last.results[0].text) == ("Done.", "Sunny")
    if model.api != "messages":
        assert second.tools == last.tools == [*first.tools, "weather"]


async def test_long_run_is_compacted(stead, model):
    run = await stead.play(
        make_agent(look, model=model, context_tokens=4000), endless(size=3000, steps=5, thinking="Hm.")
    )

    assert run["output"] == "Done."
    assert "The summary." in stead.model.requests[-1].goal


# The clients alone, against the fake.


@pytest.fixture(scope="module")
def fake():
    with FakeModel() as served:
        yield served


@pytest.fixture(scope="module")
async def ask(fake):
    clients = {api: connect(endpoint(api, url_of(fake, api))) for api in APIS}

    async def call(api, turn, *messages, **options):
        fake.script(lambda request: turn)
        return await clients[api].call(exchange.request(*messages, model=NAMES[api], **options))

    yield call
    for client in clients.values():
        await client.close()


@pytest.mark.parametrize(("first", "second"), list(itertools.product(APIS, repeat=2)))
async def test_transcript_of_one_format_is_accepted_by_another(fake, ask, first, second):
    tools = [definition("look"), definition("later", defer_loading=True)]
    turn = Reply(" ", Thinking("Two."), "Looking.", Call("look"), Call("no such.tool"), thinking="One.")
    said, results = results_for(await ask(first, turn, tools=tools))
    results["content"][0]["content"] = [blocks.tool_reference("later")]
    earlier = portable.for_another_prompt([HELLO, said, results, *exchange.step("x" * 90), *exchange.step("x" * 90)])

    reply = await ask(second, Reply("Done."), *earlier, tools=tools[:1], system="Another prompt.")

    assert reply.text == "Done."
    assert "native" not in str(earlier) and "One." not in str(earlier)
    assert [block["type"] for block in fake.requests[-1].messages[1]["content"]] == ["text", "tool_use", "tool_use"]


@pytest.mark.parametrize(("first", "second"), [("responses", "messages"), ("chat", "messages"), ("messages", "chat")])
async def test_client_sends_no_other_servers_reasoning_even_if_it_is_given_some(fake, ask, first, second):
    earlier = results_for(await ask(first, Reply("Looking.", Call("look"), thinking="Private.")))

    await ask(second, Reply("Done."), HELLO, *earlier, tools=[definition("look")])

    assert b"Private." not in fake.requests[-1].raw


@pytest.mark.parametrize("api", APIS)
async def test_text_and_thinking_are_passed_on_as_they_arrive(ask, api):
    heard = {"text": [], "thinking": []}
    turn = Reply("A long answer. " * 5, thinking="A long thought. " * 5)

    reply = await ask(api, turn, on_delta=lambda kind, words: heard[kind].append(words))

    assert ("".join(heard["text"]), "".join(heard["thinking"])) == (turn.parts[0], turn.thinking)
    assert len(heard["text"]) > 1
    assert reply.request_id


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    ("fault", "kind", "billed"),
    [
        (Fault(400), "permanent", False),
        (Fault(401), "access", False),
        (Fault(429, error_code="enforced_spend_limit_reached"), "spend_cap", False),
        (Fault(529), "transient", False),
        (Fault.mid_stream(), "transient", True),
        (Fault.mid_stream(after=0), "transient", False),
        (Fault.mid_stream(type="invalid_request_error"), "permanent", True),
        (Fault.cut(), "transient", True),
        (Fault.drop(), "transient", True),
    ],
    ids=repr,
)
async def test_fault_means_the_same_in_every_format(fake, ask, api, fault, kind, billed):
    before = len(fake.requests)

    with pytest.raises(ModelFailure) as raised:
        await ask(api, fault)

    assert (raised.value.kind, raised.value.billed, len(fake.requests) - before) == (kind, billed, 1)
    assert raised.value.request_id


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(("reason", "stop"), [("max_tokens", "OUT_OF_TOKENS"), ("refusal", "REFUSED")])
async def test_stop_means_the_same_in_every_format(ask, api, reason, stop):
    assert (await ask(api, Reply(Call("look", n=1), stop_reason=reason))).stop.name == stop


@pytest.mark.parametrize("api", APIS)
async def test_request_for_words_allows_no_call_and_asks_for_no_schema(fake, ask, api):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}}

    await ask(api, Reply("Done."), tools=[definition("look")], output_format=schema, words_only=True)

    assert fake.requests[-1].body["tool_choice"] in ("none", {"type": "none"})
    assert b"json_schema" not in fake.requests[-1].raw


@pytest.mark.parametrize("blank", ["", "\n\n"])
async def test_blank_text_between_thoughts_goes_back_and_is_no_answer(fake, ask, blank):
    reply = await ask("messages", Reply(blank, Thinking("Two."), Call("look"), thinking="One."))

    await ask("messages", Reply("Done."), HELLO, *results_for(reply))

    assert fake.requests[-1].messages[1]["content"][1] == {"type": "text", "text": blank or " "}
    assert reply.text == ""


@pytest.mark.parametrize("ttl", ["5m", "1h"])
async def test_writes_to_the_one_hour_cache_are_counted_apart(ask, ttl):
    reply = await ask("messages", Reply("Done."), system=f"Keep this for {ttl}. " * 400, cache_ttl=ttl)

    assert reply.usage.cache_write_tokens > 1000
    assert reply.hour_cache_tokens == (reply.usage.cache_write_tokens if ttl == "1h" else 0)


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("in_stream", [False, True])
async def test_reply_that_llama_cpp_cannot_parse_is_unusable_and_no_outage(api, in_stream):
    body = {"error": {"code": 500, "message": "Failed to parse input at pos 12: [{", "type": "server_error"}}
    answer = exchange.sse(f"event: error\ndata: {json.dumps(body)}") if in_stream else httpx2.Response(500, json=body)

    reply, _ = await exchange.exchange(endpoint(api), answer=answer)

    assert (reply.stop, reply.blocks) == (Stop.UNUSABLE, [])
