"""What each provider's client puts on the wire, compared with what the SDK's own `messages.create` does."""

import json

import anthropic
import httpx2
import pytest

from stead.model.messages_api import MessagesModel, request_body
from stead.model.protocol import ModelFailure, ModelRequest
from tests.model.test_client import PROMPT

TOOL = {"name": "t", "input_schema": {"type": "object", "properties": {"z": {"const": 10**30}, "a": {}}}}
REQUEST = ModelRequest(
    purpose="step",
    prompt=PROMPT.model_copy(update={"tools": [TOOL]}),
    messages=[{"role": "user", "content": [{"type": "text", "text": 'Größe "1"\n\x00 😀'}]}],
    max_tokens=10,
)
OPTIONS = {
    "anthropic": {"api_key": "key"},
    "bedrock": {"api_key": "key", "aws_region": "us-east-1"},
    "vertex": {"access_token": "token", "region": "us-east5", "project_id": "shop"},
}


@pytest.mark.parametrize("provider", OPTIONS)
async def test_request_is_the_one_that_the_sdk_would_make(provider):
    sent = []

    def refuse(request):
        sent.append(request)
        return httpx2.Response(403, json={"type": "error", "error": {"type": "permission_error", "message": "No."}})

    model = MessagesModel(
        provider, **OPTIONS[provider], http_client=httpx2.AsyncClient(transport=httpx2.MockTransport(refuse))
    )
    with pytest.raises(ModelFailure, match="No"):
        await model.call(REQUEST)
    with pytest.raises(anthropic.PermissionDeniedError):
        await model._client.messages.create(**request_body(REQUEST), stream=True)
    await model.close()

    ours, theirs = sent
    assert (ours.url, dict(ours.headers)) == (theirs.url, dict(theirs.headers))
    assert json.loads(ours.content) == json.loads(theirs.content)
    assert list(json.loads(ours.content)["tools"][0]["input_schema"]["properties"]) == ["z", "a"]
