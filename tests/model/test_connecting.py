"""Which key each endpoint is sent, and what is named when one cannot be set up."""

import asyncio
import os
import subprocess
import sys

import httpx2
import pytest

from stead.core.errors import SteadError
from stead.model.connecting import PLACEHOLDER_KEY, connect
from stead.model.endpoint import Endpoint
from stead.model.protocol import ModelFailure
from tests.model.exchange import APIS, LOCAL, endpoint, exchange, request, whole_reply

OWN = {
    "messages": "https://api.anthropic.com",
    "responses": "https://api.openai.com/v1",
    "chat": "https://api.openai.com/v1",
}


@pytest.fixture(autouse=True)
def empty_environment(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "OPENAI_", "AWS_", "CLOUD_ML_", "GOOGLE_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")


@pytest.fixture
def operator(monkeypatch):
    for name in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, f"operator-{name}")


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("url", [LOCAL, "http://api.openai.com/v1", "https://api.anthropic.com.example"])
@pytest.mark.parametrize(("secret", "key"), [(None, PLACEHOLDER_KEY), ("KEY", "tenant-key")])
@pytest.mark.parametrize("header", ["X-Gateway", "authorization", "Authorization"])
async def test_another_host_gets_nothing_of_the_environments(operator, monkeypatch, api, url, secret, key, header):
    for sdk in ("ANTHROPIC", "OPENAI"):
        monkeypatch.setenv(f"{sdk}_CUSTOM_HEADERS", f"{header}: operator-header\nX-Api-Key: operator-other")
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "operator-token")

    _, sent = await exchange(endpoint(api, url, secret), request(api_key="tenant-key"))

    assert sent.headers["authorization"] == f"Bearer {key}"
    assert "operator" not in str(sent.headers.raw)


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("spelled_out", [True, False])
async def test_providers_own_host_gets_the_environments_key(operator, api, spelled_out):
    _, sent = await exchange(endpoint(api, OWN[api] if spelled_out else None))

    assert str(sent.url).startswith(OWN[api])
    assert sent.headers["authorization"].startswith("Bearer operator-")


@pytest.mark.parametrize("api", APIS)
async def test_tenants_share_a_client_and_each_call_has_its_own_key(operator, monkeypatch, api):
    for sdk in ("ANTHROPIC", "OPENAI"):
        monkeypatch.setenv(f"{sdk}_CUSTOM_HEADERS", "authorization: operator\nX-Api-Key: operator\nX-Team: shop")
    sent = []

    def serve(made):
        sent.append(made.headers)
        return whole_reply(api)

    client = connect(endpoint(api, None, "KEY"), http_client=httpx2.AsyncClient(transport=httpx2.MockTransport(serve)))
    await asyncio.gather(*(client.call(request(api_key=key)) for key in ("one", "two\n")))
    await client.close()

    assert sorted(headers["authorization"] for headers in sent) == ["Bearer one", "Bearer two"]
    assert sent[0]["x-team"] == "shop"
    assert not any("operator" in str(headers.raw) for headers in sent)


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("key", ["tenant-key", "tenant\nkey", "tenant-kéy"])
async def test_key_is_kept_out_of_a_failure(api, key):
    answer = httpx2.Response(401, json={"error": {"message": f"Incorrect API key provided: {key}."}})

    with pytest.raises(ModelFailure) as raised:
        await exchange(endpoint(api, secret="KEY"), request(api_key=key), answer)

    assert raised.value.kind == "access"
    assert "tenant" not in str(raised.value) and raised.value.__cause__ is None


@pytest.mark.parametrize(
    ("provider", "environment", "named"),
    [
        ("anthropic", {}, "ANTHROPIC_API_KEY"),
        ("openai", {}, "OPENAI_API_KEY"),
        ("bedrock", {}, "AWS_REGION"),
        ("bedrock", {"AWS_PROFILE": "absent"}, "absent"),
        ("vertex", {}, "CLOUD_ML_REGION"),
        ("vertex", {"CLOUD_ML_REGION": "us-east5"}, "ANTHROPIC_VERTEX_PROJECT_ID"),
    ],
)
def test_missing_setting_is_named(monkeypatch, provider, environment, named):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)

    with pytest.raises(SteadError, match=named):
        connect(Endpoint.of(provider), http_client=httpx2.AsyncClient(transport=httpx2.MockTransport(None)))


@pytest.mark.parametrize(("provider", "module"), [("bedrock", "boto3"), ("vertex", "google.auth.transport.requests")])
def test_missing_extra_is_named(monkeypatch, provider, module):
    monkeypatch.setitem(sys.modules, module, None)

    with pytest.raises(SteadError, match=rf"pip install 'stead\[{provider}\]'"):
        connect(Endpoint.of(provider))


def test_slow_libraries_are_not_imported_until_an_endpoint_needs_them():
    code = "import sys, stead.model.router; print({'openai', 'pypdf', 'boto3'} & set(sys.modules))"

    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
