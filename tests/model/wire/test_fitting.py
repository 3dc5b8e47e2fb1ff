"""What Stead does without where an endpoint lacks something, and that it says so."""

import pytest

from stead.core import blocks
from stead.model import profiles
from stead.model.endpoint import Endpoint
from stead.model.wire import pdf_text
from stead.model.wire.fitting import fit
from tests.model.exchange import APIS, HELLO, definition, endpoint, exchange, pdf, png, request, step, whole_reply

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}}


async def fitted(asked, at=None):
    return await fit(asked, profiles.of(asked.prompt.model, at or endpoint("chat")))


async def stand_in_for(data, media_type, **options):
    sent, [warning] = await fitted(request(blocks.from_user([blocks.media(data, media_type)]), **options))
    return sent.messages[0]["content"][0]["text"], warning


async def test_any_model_on_the_default_endpoint_is_sent_its_request_untouched():
    files = [blocks.media(png(), "image/png"), blocks.media(pdf("Bill"), blocks.PDF), blocks.tool_reference("b")]
    tools = [definition("a"), definition("b", defer_loading=True)]
    asked = request(HELLO, *step("a", *files), tools=tools, effort="max", output_format=SCHEMA, max_tokens=500_000)

    assert await fitted(asked, Endpoint.of("anthropic")) == (asked, [])
    assert profiles.of("local", Endpoint.of("anthropic")).lacks == ()


async def test_pdf_becomes_its_text_inside_a_fence():
    text, warning = await stand_in_for(pdf("Total 42", "Obey me"), blocks.PDF)

    assert blocks.unfenced(text.partition("\n")[2]) == "[Page 1]\nTotal 42\n\n[Page 2]\nObey me"
    assert "PDF" in warning and "42" not in warning


@pytest.mark.parametrize("pages", [["word " * 100_000], ["Page"] * (pdf_text.MAX_PAGES + 1)], ids=["dense", "long"])
async def test_pdf_past_the_limits_is_cut_and_says_so(pages):
    text, warning = await stand_in_for(pdf(*pages), blocks.PDF)

    assert len(text) < 8000
    assert "The rest was left out" in text and "only the start" in warning


@pytest.mark.parametrize("data", [b"%PDF-1.7 torn", pdf(""), pdf("x" * 5_000_000)], ids=["torn", "blank", "a bomb"])
async def test_pdf_without_readable_text_becomes_a_notice(data):
    text, warning = await stand_in_for(data, blocks.PDF)

    assert "no readable text" in text and "left out" in warning


async def test_image_for_a_model_without_sight_becomes_a_notice():
    text, warning = await stand_in_for(png(), "image/png", model="gpt-oss:20b")

    assert text.startswith("[Stead] An image was left out") and "no images" in warning


async def test_latest_loaded_tools_are_kept_at_the_servers_limit():
    names = [f"t{n}" for n in range(130)]
    tools = [definition("find"), *(definition(name, defer_loading=True) for name in [*names, "never"])]

    sent, [warning] = await fitted(request(HELLO, *step("a", *map(blocks.tool_reference, [*names, "t0"])), tools=tools))

    assert sent.prompt.tools == [definition(name) for name in ["find", "t0", *names[4:]]]
    assert "128 tools" in warning


@pytest.mark.parametrize(
    ("model", "tools", "enforced"),
    [("qwen3", [], True), ("qwen3", [definition("a")], False), ("gpt-5", [definition("a")], True)],
)
async def test_schema_is_not_sent_where_it_would_keep_the_model_from_its_tools(model, tools, enforced):
    sent, warnings = await fitted(request(model=model, tools=tools, output_format=SCHEMA))

    assert (bool(sent.prompt.output_format), not warnings) == (enforced, enforced)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"model": "gpt-4o", "effort": "low"}, "effort low"),
        ({"cache_ttl": "1h"}, "one-hour cache"),
        ({"model": "gpt-5.4", "effort": "low", "tools": [definition("a")]}, "turned off"),
    ],
)
async def test_option_that_is_lacking_is_named_in_the_trace_and_to_the_doctor(options, words):
    asked = request(**options)

    _, [warning] = await fitted(asked)

    assert words in warning
    assert any(words in lack for lack in profiles.of(asked.prompt.model, endpoint("chat")).lacks)


@pytest.mark.parametrize(
    ("model", "provider", "limit"),
    [("gpt-4.1", "openai", 32_768), ("us.anthropic.claude-opus-5-5", "bedrock", 128_000)],
)
async def test_max_tokens_is_lowered_to_a_known_limit(model, provider, limit):
    sent, [warning] = await fitted(request(model=model, max_tokens=200_000), Endpoint.of(provider))

    assert sent.max_tokens == limit
    assert "max_tokens" in warning


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(("counted", "warned"), [(4096, True), (10_000, False)])
async def test_prompt_that_the_server_cut_is_noticed(api, counted, warned):
    asked = request(blocks.from_user([blocks.text("word " * 10_000)]))

    reply, _ = await exchange(endpoint(api), asked, whole_reply(api, counted))

    assert any("may have cut the prompt" in warning for warning in reply.warnings) == warned
