import base64
import io

import anthropic
import httpx2
import pypdf
import pytest
from PIL import Image

CALL = {"type": "tool_use", "id": "t1", "name": "ping", "input": {}}
RESULT = {"type": "tool_result", "tool_use_id": "t1", "content": "pong"}
TEXT = {"type": "text", "text": "Hi"}
BLANK = {"type": "text", "text": " "}
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
PDF = {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": "AAAA"}}
MARKED = {**TEXT, "cache_control": {"type": "ephemeral"}}
MARKED_LONG = {**TEXT, "cache_control": {"type": "ephemeral", "ttl": "1h"}}
SYSTEM = {"role": "system", "content": "Be brief."}
STRING = {"type": "string"}


def user(*blocks):
    return {"role": "user", "content": list(blocks)}


def assistant(*blocks):
    return {"role": "assistant", "content": list(blocks)}


def tool(name="ping", **options):
    return {"name": name, "input_schema": {"type": "object"}, **options}


def closed(**properties):
    return {"type": "object", "properties": properties, "additionalProperties": False}


@pytest.fixture(autouse=True)
def agreeable(fake):
    fake.script(lambda request: "Fine.")


@pytest.fixture
def refusal(fake, ask):
    def refusal(*messages, **options):
        with pytest.raises(anthropic.BadRequestError):
            ask(*messages, **options)
        return fake.refused[-1]

    return refusal


@pytest.mark.parametrize(
    ("messages", "complaint"),
    [
        ([], "at least one message"),
        (["Go", assistant(TEXT)], "prefill"),
        (["Go", assistant(CALL), "Well?"], "without `tool_result`"),
        (["Go", assistant(CALL), user(TEXT, RESULT)], "without `tool_result`"),
        (["Go", assistant(CALL, {**CALL, "id": "t2"}), user(RESULT)], "immediately after: t2"),
        (["Go", assistant(TEXT), user(RESULT)], "unexpected `tool_use_id`"),
        (["Go", assistant(CALL), user(RESULT, RESULT)], "unexpected `tool_use_id`"),
        (["Go", assistant(CALL, CALL), user(RESULT)], "must be unique"),
        (["Go", assistant({**CALL, "id": "a.b"})], "should match pattern"),
        (["Go", assistant(CALL), user({**RESULT, "content": "", "is_error": True})], "cannot be empty"),
        (["Go", assistant(CALL), user({**RESULT, "content": [IMAGE], "is_error": True})], "must be type `text`"),
        (["Go", assistant(CALL), user({**RESULT, "status": "failed", "is_error": True})], "together"),
        (["Go", assistant(CALL), user({**RESULT, "status": "running"})], "wait_20261101"),
        ([user({**TEXT, "text": ""})], "non-empty"),
        ([" \n"], "non-whitespace"),
        ([user()], "non-empty content"),
        ([user({**TEXT, "parsed": None})], "messages.0.content.0.text.parsed: Extra inputs"),
        ([user({**TEXT, "citations": [{"type": "char_location"}]})], "citations"),
        ([user({**TEXT, "text": 5})], "wrong type"),
        ([user({"type": "video"})], "'video'"),
        (["Go", assistant(BLANK), "More"], "non-whitespace"),
        (["Go", assistant(PDF), "More"], "not permitted in assistant"),
        ([SYSTEM, "Go"], "must follow a 'user'"),
        (["Go", SYSTEM, "More"], "must precede an 'assistant'"),
        ([user(*[MARKED] * 5)], "Found 5"),
        ([user(MARKED, MARKED_LONG)], "must not come after"),
    ],
)
def test_bad_messages_are_refused(refusal, messages, complaint):
    assert complaint in refusal(*messages)


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"extra_body": {"temperature": 1}}, "temperature"),
        ({"extra_body": {"seed": 1}}, "seed: Extra inputs"),
        ({"max_tokens": 128_001}, "max_tokens"),
        ({"tools": [tool("a.b")]}, "should match pattern"),
        ({"tools": [tool("a" * 129)]}, "should match pattern"),
        ({"tools": [tool(), tool()]}, "unique"),
        ({"tools": [tool(input_schema={"type": "object", "anyOf": []})]}, "top level"),
        ({"tools": [tool(input_schema=closed(**{"$top": STRING}))]}, "Property keys"),
        ({"tools": [tool(input_schema=closed(a={"type": "array", "items": [STRING]}))]}, "draft 2020-12"),
        ({"output_config": {"effort": "xhigh"}, "model": "claude-opus-4-6"}, "effort level 'xhigh'"),
        ({"tools": [tool(defer_loading=True)]}, "cannot be deferred"),
        ({"tools": [tool(f"t{n}", strict=True, input_schema=closed()) for n in range(21)]}, "Too many strict"),
        ({"tools": [tool()], "tool_choice": {"type": "any"}}, "not supported for this model"),
        ({"thinking": {"type": "disabled"}}, "thinking.type.disabled"),
        ({"thinking": {"type": "adaptive"}, "model": "claude-haiku-4-5-20251001"}, "thinking.type.adaptive"),
        ({"thinking": {"type": "adaptive", "display": "updates"}}, "requires the beta"),
        ({"output_config": {"effort": "extreme"}}, "effort"),
        ({"system": [MARKED] * 4, "cache_control": {"type": "ephemeral"}}, "Found 5"),
    ],
)
def test_bad_parameters_are_refused(refusal, options, complaint):
    assert complaint in refusal("Go", **options)


@pytest.mark.parametrize(
    ("schema", "complaint"),
    [
        (closed(a={"type": "object"}), "additionalProperties"),
        (closed(a={"type": "integer", "minimum": 0}), "minimum"),
        (closed(a={"type": "array", "items": {**STRING, "maxLength": 3}}), "maxLength"),
        (closed(a={"type": "array", "minItems": 2}), "minItems"),
        (closed(a={"oneOf": [STRING]}), "oneOf"),
        (closed(a={**STRING, "nullable": True}), "nullable"),
        (closed(a={**STRING, "pattern": "(?!x)"}), "lookaround"),
        (closed(a={"$ref": "other.json"}), "external"),
        (closed(a={"$ref": "#"}), "recursive"),
        ({**closed(a={"$ref": "#/$defs/A"}), "$defs": {"A": closed(b={"$ref": "#/$defs/A"})}}, "recursive"),
        (closed(**{f"p{n}": STRING for n in range(25)}), "optional parameters (25)"),
        (closed(**{f"p{n}": {"type": ["string", "null"]} for n in range(17)}), "union types (17)"),
    ],
)
def test_schema_rules_hold_for_strict_tools_and_formats_only(ask, refusal, schema, complaint):
    assert complaint in refusal("Go", tools=[tool(strict=True, input_schema=schema)])
    assert complaint in refusal("Go", output_config={"format": {"type": "json_schema", "schema": schema}})
    assert ask("Go", tools=[tool(input_schema=schema)]).stop_reason == "end_turn"


SHARED = {**closed(minimum={"$ref": "#/$defs/A"}, oneOf={"$ref": "#/$defs/A"}), "$defs": {"A": STRING}}
RUNNING = ["Go", assistant(CALL), user({**RESULT, "status": "running"}), assistant(TEXT), user(RESULT)]


@pytest.mark.parametrize(
    ("messages", "options"),
    [
        (["Go", assistant(CALL), assistant(TEXT), user(RESULT), "More"], {}),
        (["Go", SYSTEM, assistant(TEXT), user(IMAGE, PDF), SYSTEM], {}),
        (["Go", assistant(CALL), user(RESULT), assistant(TEXT, BLANK, CALL), user(RESULT)], {}),
        (["Go"], {"tools": [tool(input_schema=closed(options=closed(**{"$top": STRING})))]}),
        (["Go", assistant(TEXT)], {"model": "claude-haiku-4-5"}),
        (["Go"], {"model": "claude-opus-5", "tools": [tool()], "tool_choice": {"type": "any"}}),
        (["Go"], {"tools": [tool(strict=True, input_schema=SHARED)]}),
        (RUNNING, {"tools": [tool(), {"type": "wait_20261101", "name": "wait"}]}),
    ],
)
def test_valid_requests_are_answered(ask, messages, options):
    assert ask(*messages, **options).content[0].text == "Fine."


def with_data(block, file):
    return {**block, "source": {**block["source"], "data": base64.b64encode(file.getvalue()).decode()}}


def image(width):
    file = io.BytesIO()
    Image.new("1", (width, 1)).save(file, "PNG")
    return with_data(IMAGE, file)


def pdf(pages):
    writer = pypdf.PdfWriter()
    for _ in range(pages):
        writer.add_blank_page(10, 10)
    file = io.BytesIO()
    writer.write(file)
    return with_data(PDF, file)


def test_images_have_a_limit_that_is_lower_when_there_are_many(ask, refusal):
    assert ask(user(*[image(8000)] * 20)).stop_reason == "end_turn"
    assert "8000 pixels" in refusal(user(image(8001)))
    assert ask(user(*[image(2000)] * 21)).stop_reason == "end_turn"
    in_result = {**RESULT, "content": [image(2001)]}
    assert "2000 pixels" in refusal(user(*[image(1)] * 20), assistant(CALL), user(in_result))


def test_pdfs_have_a_limit_that_is_lower_in_a_small_window(ask, refusal):
    assert ask(user(pdf(101))).stop_reason == "end_turn"
    assert "100 PDF pages" in refusal(user(pdf(101)), model="claude-haiku-4-5")
    assert "600 PDF pages" in refusal(user(*[pdf(101)] * 6))


def test_sonnet_5_refuses_system_messages(refusal):
    assert "not supported" in refusal("Go", SYSTEM, model="claude-sonnet-5")


def test_a_body_over_32_mb_is_refused(ask):
    with pytest.raises(anthropic.RequestTooLargeError):
        ask("x" * 32_000_001)


@pytest.mark.parametrize(
    ("headers", "content", "status"),
    [({}, b"{}", 401), ({"x-api-key": "k"}, b"{", 400), ({"x-api-key": "k"}, rb'{"model": "\ud800"}', 400)],
)
def test_requests_that_the_sdk_would_not_send_are_refused_and_recorded(fake, headers, content, status):
    headers = {"anthropic-version": "2026-10-21", **headers}
    response = httpx2.post(f"{fake.url}/v1/messages", headers=headers, content=content, trust_env=False)
    assert response.status_code == fake.requests[0].status == status
    assert fake.requests[0].raw == content
