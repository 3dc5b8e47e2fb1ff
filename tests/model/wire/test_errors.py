"""What servers' errors mean. The wordings are model-written, after recordings and bug reports."""

import httpx2
import pytest

from stead.model.protocol import ModelFailure
from stead.model.wire.errors import ServerError, sort
from tests.model.exchange import APIS, endpoint, exchange

GEMINI_QUOTA = "You exceeded your current quota, please check your plan and billing details. Please retry in 7.5s."


def gemini_quota(period):
    details = [{"violations": [{"quotaId": f"GenerateRequests{period}PerProjectPerModel"}]}]
    return {"message": GEMINI_QUOTA, "status": "RESOURCE_EXHAUSTED", "details": details}


CASES = {
    "overflow": [
        (400, "Input is too long for requested model."),
        (400, "input length and `max_tokens` exceed context limit: 198000 + 8192 > 200000"),
        (400, "This model's maximum context length is 4096 tokens. However, you requested 5000 tokens"),
        (400, "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576)."),
        (400, "This model's maximum prompt length is 131072 but the request contains 200000 tokens."),
        (400, "request (6000 tokens) exceeds the available context size (4096 tokens), try increasing it"),
        (500, "Context size has been exceeded."),
        (429, "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 40000."),
        (200, {"code": "context_length_exceeded"}),
    ],
    "spend_cap": [
        (429, {"type": "insufficient_quota", "message": "You exceeded your current quota."}),
        (400, "Your credit balance is too low to access the Anthropic API."),
        (400, "You have reached your specified workspace API usage limits."),
        (403, "Key limit exceeded (total limit)."),
        (429, "Too many tokens per day, please wait before trying again."),
        (429, gemini_quota("PerDay")),
        (200, {"code": 402, "message": "Pay."}),
    ],
    "rate limit": [
        (429, gemini_quota("PerMinute")),
        (429, "Too many tokens, please wait before trying again."),
        (429, "Rate limit reached for images per minute. Upgrade at https://example.com/settings/billing"),
        (200, {"type": "throttlingException"}),
        (200, {"type": "invalid_request_error", "code": "rate_limit_exceeded"}),
    ],
    "transient": [
        (200, {"type": "modelStreamErrorException"}),
        (200, {"code": "503"}),
        (200, "The upstream server is overloaded."),
        (502, "<html>Bad gateway</html>"),
    ],
    "signature": [
        (400, "`thinking` or `redacted_thinking` blocks in the latest assistant message cannot be modified."),
        (400, {"code": "invalid_encrypted_content", "message": "It could not be verified."}),
        (400, "Function call is missing a thought_signature in functionCall parts."),
        (400, {"message": "Provider returned error", "metadata": {"raw": "Corrupted thought signature."}}),
        (404, "Item with id 'rs_1' not found. Items are not persisted when `store` is set to false."),
    ],
    "invalid": [
        (400, "messages.0.content.1.image.source.base64: Could not process image"),
        (400, "The PDF specified was not valid."),
        (404, "No endpoints found that support image input"),
        (500, "image input is not supported - hint: you may need to provide the mmproj"),
        (200, {"code": "invalid_image_format"}),
    ],
    "access": [
        (403, "The request signature we calculated does not match the signature you provided."),
        (400, "API key not valid. Please pass a valid API key."),
        (400, "The provided model identifier is invalid."),
    ],
    "permanent": [
        (400, "`tool_use` ids were found without `tool_result` blocks immediately after. See the documentation."),
        (400, "tools.0.input_schema.properties.image: not valid, try again"),
        (400, "Unsupported parameter: 'reasoning.effort'."),
        (403, "This model requires moderation. Your input was flagged."),
        (500, "tools param requires --jinja flag"),
        (501, "Not implemented"),
        (200, {"type": "validationException", "message": "Malformed input, please reformat it and try again."}),
        (200, {"code": 400, "message": "Bad."}),
        (200, "Unknown field."),
    ],
}


@pytest.mark.parametrize(("kind", "status", "said"), [(kind, *case) for kind in CASES for case in CASES[kind]])
def test_error_is_sorted_whatever_it_is_wrapped_in(kind, status, said):
    for body in (said, {"error": said}, [{"error": said}]):
        found = sort(ServerError(body, status), {})

        assert found.kind == kind.replace("rate limit", "transient")
        assert found.rate_limited == (kind == "rate limit")


@pytest.mark.parametrize(
    ("headers", "said", "seconds"),
    [
        ({"retry-after-ms": "250", "retry-after": "1"}, "", 0.25),
        ({"retry-after": "999999"}, "", 3600),
        ({"retry-after": "nan"}, "", None),
        ({}, GEMINI_QUOTA, 7.5),
        ({}, "Please try again in 20ms.", 0.02),
    ],
)
def test_wait_is_taken_from_the_headers_or_else_the_words(headers, said, seconds):
    assert sort(ServerError(said, 429), headers).retry_after == seconds


@pytest.mark.parametrize("api", APIS)
async def test_error_in_a_plain_200_is_sorted_by_its_body(api):
    answer = httpx2.Response(200, json={"error": {"code": 429, "message": "Slow."}}, headers={"x-request-id": "req_1"})

    with pytest.raises(ModelFailure, match="Slow") as raised:
        await exchange(endpoint(api), answer=answer)

    assert (raised.value.rate_limited, raised.value.billed, raised.value.request_id) == (True, False, "req_1")
