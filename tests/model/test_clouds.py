"""Bedrock and Vertex through the SDK's own clients, against loopback and with made-up credentials."""

import base64
import json
import struct
import zlib

import pytest

from stead.core import blocks
from stead.model import profiles
from stead.model.connecting import connect
from stead.model.endpoint import Endpoint
from stead.model.protocol import ModelFailure
from tests.loopback import Site
from tests.model.exchange import request
from tests.model.test_streams import call, end, start, stream

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}}
REPLY = [start("first"), *call(0, 5), *end()]
OPTIONS = {
    "bedrock": {"aws_access_key": "MADEUP", "aws_secret_key": "made-up", "aws_region": "us-east-1"},
    "vertex": {"access_token": "made-up", "region": "us-east5", "project_id": "shop"},
}
PATHS = {
    "bedrock": "/model/claude/invoke-with-response-stream",
    "vertex": "/projects/shop/locations/us-east5/publishers/anthropic/models/claude:streamRawPredict",
}


@pytest.fixture
def site(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_PROFILE", "AWS_BEARER_TOKEN_BEDROCK"):
        monkeypatch.delenv(name, raising=False)
    with Site() as served:
        yield served


async def ask(site, provider, page, *messages, options=None, **prompt):
    site.pages[PATHS[provider]] = page
    client = connect(Endpoint.of(provider), base_url=site.url, **(options or OPTIONS[provider]))
    try:
        return await client.call(request(*messages, model="claude", **prompt))
    finally:
        await client.close()


def frame(payload, kind="event", name="chunk"):
    """One message of AWS's event stream."""
    headers = b""
    for key, value in {":message-type": kind, f":{kind}-type": name, ":content-type": "application/json"}.items():
        headers += bytes([len(key)]) + key.encode() + struct.pack(">BH", 7, len(value)) + value.encode()
    body = json.dumps(payload).encode()
    data = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    data += struct.pack(">I", zlib.crc32(data)) + headers + body
    return data + struct.pack(">I", zlib.crc32(data))


def bedrock_stream(events, last=b""):
    body = b"".join(frame({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}) for event in events)
    return 200, {"Content-Type": "application/vnd.amazon.eventstream", "x-amzn-RequestId": "aws-1"}, body + last


async def test_bedrock_is_sent_a_signed_request_without_a_format(site):
    reply = await ask(site, "bedrock", bedrock_stream(REPLY), output_format=SCHEMA, effort="low")

    [sent] = site.requests
    assert sent.headers["Authorization"].startswith("AWS4-HMAC-SHA256 Credential=MADEUP/")
    assert json.loads(sent.body)["output_config"] == {"effort": "low"}
    assert (reply.calls[0]["input"], reply.request_id) == ({"amount": 5}, "aws-1")
    assert profiles.of("claude", Endpoint.of("bedrock")).enforceable(SCHEMA) is None


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("throttlingException", "transient"),
        ("internalServerException", "transient"),
        ("modelStreamErrorException", "transient"),
        ("serviceUnavailableException", "transient"),
        ("modelTimeoutException", "transient"),
        ("validationException", "permanent"),
    ],
)
async def test_bedrocks_exception_in_mid_stream_is_sorted(site, name, kind):
    with pytest.raises(ModelFailure, match="Oh") as raised:
        await ask(site, "bedrock", bedrock_stream(REPLY[:3], frame({"message": "Oh."}, "exception", name)))

    failure = raised.value
    assert (failure.kind, failure.billed, failure.request_id) == (kind, True, "aws-1")
    assert failure.rate_limited == (name == "throttlingException")


async def test_damaged_frame_is_a_passing_fault(site):
    with pytest.raises(ModelFailure, match="malformed") as raised:
        await ask(site, "bedrock", bedrock_stream(REPLY[:3], frame({})[:-4] + b"torn"))

    assert raised.value.kind == "transient"


async def test_request_past_bedrocks_limit_is_an_overflow_and_is_not_sent(site):
    with pytest.raises(ModelFailure) as raised:
        await ask(site, "bedrock", bedrock_stream(REPLY), blocks.from_user([blocks.text("x" * 20_000_000)]))

    assert (raised.value.kind, site.requests) == ("overflow", [])


@pytest.mark.parametrize(
    ("provider", "status", "body", "kind"),
    [
        ("bedrock", 400, {"message": "Input is too long for requested model."}, "overflow"),
        ("bedrock", 403, {"Message": "The security token included in the request is invalid."}, "access"),
        (
            "vertex",
            429,
            [{"error": {"code": 429, "message": "Quota exceeded.", "status": "RESOURCE_EXHAUSTED"}}],
            "transient",
        ),
    ],
)
async def test_clouds_own_error_is_sorted(site, provider, status, body, kind):
    with pytest.raises(ModelFailure) as raised:
        await ask(site, provider, (status, {"Content-Type": "application/json"}, json.dumps(body).encode()))

    assert raised.value.kind == kind
    assert "no reason" not in str(raised.value)


async def test_vertex_is_sent_its_token_and_the_format(site):
    reply = await ask(site, "vertex", stream(*REPLY), output_format=SCHEMA)

    [sent] = site.requests
    assert sent.headers["Authorization"] == "Bearer made-up"
    assert json.loads(sent.body)["output_config"]["format"]["schema"] == SCHEMA
    assert reply.calls[0]["input"] == {"amount": 5}


async def test_credentials_that_cannot_be_refreshed_are_a_failure_of_access(site):
    from google.oauth2.credentials import Credentials

    options = {"credentials": Credentials(token=None), "region": "us-east5", "project_id": "shop"}
    with pytest.raises(ModelFailure, match="Cannot get credentials for vertex") as raised:
        await ask(site, "vertex", stream(*REPLY), options=options)

    assert (raised.value.kind, site.requests) == ("access", [])
