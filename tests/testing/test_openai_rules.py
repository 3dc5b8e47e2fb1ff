import openai
import pytest

from stead.testing import Call, Reply

GO = {"role": "user", "content": "Go"}
FUNCTION = {"name": "ping", "arguments": "{}"}
CALL = {"type": "function_call", "call_id": "c1", **FUNCTION}
OUTPUT = {"type": "function_call_output", "call_id": "c1", "output": "pong"}
REASONING = {"type": "reasoning", "id": "rs_1", "summary": []}
CHAT_CALL = {"id": "c1", "type": "function", "function": FUNCTION}
CALLING = {"role": "assistant", "tool_calls": [CHAT_CALL]}
RESULT = {"role": "tool", "tool_call_id": "c1", "content": "pong"}
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
TOOLS = [{"type": "function", "function": {"name": "ping"}}]
STRING = {"type": "string"}


def closed(**properties):
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


@pytest.fixture(autouse=True)
def agreeable(fake):
    fake.script(lambda request: "Fine.")


@pytest.fixture
def respond(openai_sdk):
    def respond(**body):
        return openai_sdk.responses.create(model="gpt-5.4", input=[GO], store=False, extra_body=body)

    return respond


@pytest.fixture
def complete(openai_sdk):
    def complete(**body):
        return openai_sdk.chat.completions.create(model="gpt-5.4", messages=[GO], extra_body=body)

    return complete


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ({"input": [GO, CALL, GO]}, "No tool output found"),
        ({"input": [GO, OUTPUT]}, "No tool call found"),
        ({"input": [GO, REASONING, CALL, OUTPUT]}, "not persisted"),
        ({"input": [GO, {**REASONING, "encrypted_content": "foreign"}, CALL, OUTPUT]}, "could not be verified"),
        ({"input": [GO, REASONING, GO], "store": True}, "required following item"),
        ({"input": [GO, {**CALL, "id": "toolu_1"}, OUTPUT]}, "begins with 'fc'"),
        ({"input": [GO, {**CALL, "call_id": "c" * 65}]}, "too long"),
        ({"input": [GO, CALL, {**OUTPUT, "is_error": True}]}, r"input\[2\].is_error"),
        ({"input": [{"role": "assistant", "content": [{"type": "input_text", "text": "Hi"}]}]}, "output_text"),
        ({"input": [{"role": "user", "content": [{"type": "input_file", "file_data": "AAAA"}]}]}, "filename"),
        ({"max_tokens": 100}, "Unknown parameter"),
        ({"max_output_tokens": 15}, "from 16"),
        ({"model": "gpt-4o", "reasoning": {"effort": "low"}}, "reasoning.effort"),
        ({"model": "o3", "temperature": 0}, "temperature"),
        ({"tools": [{"type": "function", "name": "a.b"}]}, "pattern"),
        ({"tools": [{"type": "function", "name": "a" * 65}]}, "too long"),
        ({"tools": [{"type": "function", "name": "a", "defer_loading": True}]}, "tool_search"),
        ({"previous_response_id": "resp_1"}, "stores no responses"),
    ],
)
def test_bad_responses_requests_are_refused(respond, body, complaint):
    with pytest.raises((openai.BadRequestError, openai.NotFoundError), match=complaint):
        respond(**body)


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ({"messages": [GO, CALLING, GO, RESULT]}, "must be followed by tool messages"),
        ({"messages": [GO, RESULT]}, "preceding message"),
        ({"messages": [GO, {**CALLING, "tool_calls": [CHAT_CALL] * 2}, RESULT]}, "duplicate"),
        ({"messages": [GO, {**CALLING, "tool_calls": [{**CHAT_CALL, "id": "c" * 41}]}]}, "too long"),
        ({"messages": [GO, {**CALLING, "extra_content": {}}, RESULT]}, "Unknown parameter"),
        ({"messages": [GO, CALLING, {**RESULT, "content": [IMAGE]}]}, "only allowed for messages with role 'user'"),
        ({"messages": [GO, {"role": "assistant", "content": None}, GO]}, "got null"),
        ({"tools": TOOLS, "reasoning_effort": "low"}, "use /v1/responses"),
        ({"tools": TOOLS, "model": "gpt-5.6"}, "use /v1/responses"),
        ({"tools": TOOLS * 129}, "array too long"),
        ({"tools": []}, "empty array"),
        ({"tool_choice": "none"}, "only allowed when 'tools'"),
        ({"max_tokens": 100}, "max_completion_tokens"),
        ({"stream_options": {"include_usage": True}}, "only allowed when 'stream'"),
        ({"thinking": {}}, "Unknown parameter"),
    ],
)
def test_bad_chat_requests_are_refused(complete, body, complaint):
    with pytest.raises(openai.BadRequestError, match=complaint):
        complete(**body)


@pytest.mark.parametrize(
    "body",
    [
        {"tools": TOOLS},
        {"tools": TOOLS, "model": "gpt-5.6", "reasoning_effort": "none"},
        {"tools": TOOLS, "model": "gpt-5.2", "reasoning_effort": "high"},
        {"model": "gpt-4o", "max_tokens": 100},
        {"messages": [GO, CALLING, RESULT, {"role": "user", "content": [IMAGE]}, CALLING, RESULT]},
    ],
)
def test_valid_chat_requests_are_answered(complete, body):
    assert complete(**body).choices[0].message.content == "Fine."


@pytest.mark.parametrize(
    ("schema", "strict", "complaint"),
    [
        (closed(a={"type": "array", "items": [STRING]}), False, "not of type"),
        (closed(a={"type": "array", "prefixItems": [STRING]}), False, "missing items"),
        ({"type": "object", "anyOf": [closed()]}, False, "top level"),
        (closed(a={"type": "object"}), True, "additionalProperties"),
        ({**closed(a=STRING), "required": []}, True, "Missing 'a'"),
        (closed(a={"oneOf": [STRING]}), True, "oneOf"),
        (closed(a={}), True, "must have a 'type'"),
        (closed(a={"$ref": "#", "description": "More."}), True, "cannot have keywords"),
    ],
)
def test_schema_rules_hold_for_tools_and_answers_in_both_formats(respond, complete, schema, strict, complaint):
    function = {"name": "ping", "parameters": schema, "strict": strict}
    output = {"name": "answer", "schema": schema, "strict": strict}
    for send, body in [
        (respond, {"tools": [{"type": "function", **function}]}),
        (respond, {"text": {"format": {"type": "json_schema", **output}}}),
        (complete, {"tools": [{"type": "function", "function": function}]}),
        (complete, {"response_format": {"type": "json_schema", "json_schema": output}}),
    ]:
        with pytest.raises(openai.BadRequestError, match=complaint):
            send(**body)


def test_encrypted_reasoning_is_whole_when_done_and_bound_to_the_key(fake, openai_sdk):
    def send_back(reasoning, key):
        client = openai_sdk.with_options(api_key=key)
        return client.responses.create(model="gpt-5.4", input=[GO, reasoning, CALL, OUTPUT], store=False)

    fake.script([Reply(Call("ping"), thinking=""), "Fine."])
    events = openai_sdk.responses.create(model="gpt-5.4", input=[GO], store=False, stream=True)
    added, done, *_ = [event.item.to_dict() for event in events if event.type.startswith("response.output_item")]

    assert send_back(done, "test").output_text == "Fine."
    for reasoning, key in [(added, "test"), (done, "other"), ({**done, "id": "rs_2"}, "test")]:
        with pytest.raises(openai.BadRequestError, match="could not be verified"):
            send_back(reasoning, key)


def test_gemini_wants_its_signature_back_and_leaves_thinking_out_of_the_completion(fake, complete):
    fake.script([Reply(Call("ping"), thinking="abcd" * 10), "Fine."])
    completion = complete(model="gemini-3-pro")
    usage = completion.usage
    assert usage.total_tokens - usage.prompt_tokens - usage.completion_tokens == 10

    signed = {**CHAT_CALL, "extra_content": completion.choices[0].message.tool_calls[0].extra_content}
    answer = complete(model="gemini-3-pro", messages=[GO, {**CALLING, "tool_calls": [signed]}, RESULT])
    assert answer.choices[0].message.content == "Fine."
    with pytest.raises(openai.BadRequestError, match="missing a thought_signature"):
        complete(model="gemini-3-pro", messages=[GO, CALLING, RESULT])
