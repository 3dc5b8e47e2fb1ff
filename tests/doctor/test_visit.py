import sys

import pytest

from stead import MCP, Model
from stead.builtins import Sandbox
from stead.doctor.visit import visit
from stead.local import ports
from stead.sandbox import GVisor
from stead.settings import Settings
from stead.testing import Call, FakeModel, Fault, Reply
from tests.harness import make_agent
from tests.scripts import look

NO_SERVERS = Settings()


def able(request):
    if "JSON" in request.system:
        return '{"city": "Paris"}'
    if "get_order" in request.tools and not request.turn:
        return Reply(Call("get_order", order_id="A-17"), thinking="Look it up.")
    return "OK."


@pytest.fixture
def fake():
    with FakeModel() as model:
        model.script(able)
        yield model
        assert model.refused == []


def on(fake, api="messages", name="claude-sonnet-5-5", **options):
    return Model(name, api=api, base_url=fake.url if api == "messages" else f"{fake.url}/v1", **options)


async def findings(*agents, settings=NO_SERVERS):
    shown = []
    await visit(agents, settings, "default", shown.append)
    return {found.subject: found for found in shown if not isinstance(found, str)}


@pytest.mark.parametrize(
    ("api", "name"), [("messages", "claude-haiku-4-5"), ("responses", "gpt-5.4"), ("chat", "gpt-4o")]
)
async def test_able_model_passes_in_each_format(fake, api, name):
    found = await findings(make_agent(look, name="shop", model=on(fake, api, name)))

    subjects = ("Tool call", "Second step", "Cache", "Structured answer", "Agent shop")
    assert [found[subject].status for subject in subjects] == ["ok"] * 5
    assert "look" in fake.requests[-1].tools


async def test_cost_is_stated_before_any_request_and_a_shared_model_is_tried_once(fake):
    said = []
    agents = [make_agent(model=on(fake)), make_agent(model=on(fake))]
    await visit(agents, NO_SERVERS, "default", lambda found: said.append((found, len(fake.requests))))

    assert [requests for found, requests in said if "They cost about $0.03" in str(found)] == [0]
    assert len(fake.requests) == 3 + len(agents)


@pytest.mark.parametrize(
    ("fault", "advice"),
    [
        (Fault(401), "Check the key"),
        (Fault(429, error_code="enforced_spend_limit_reached"), "Add credit"),
        (Fault(529), "A run would retry"),
        ("I cannot.", "calls tools"),
    ],
)
async def test_failure_says_how_to_mend_it(fake, fault, advice):
    fake.script(lambda request: fault)
    found = (await findings(make_agent(model=on(fake))))["Tool call"]

    assert found.status == "FAIL"
    assert advice in found.text


async def test_missing_keys_are_named(fake):
    assert "OPENAI_API_KEY" in (await findings(make_agent(model="openai:gpt-5.4")))["Tool call"].text
    assert "NO_SUCH_KEY" in (await findings(make_agent(model=on(fake, secret="NO_SUCH_KEY"))))["Tool call"].text


async def test_servers_that_work_pass(service, servers, monkeypatch):
    monkeypatch.setenv("TEMPORAL_ADDRESS", servers.temporal.address)
    found = await findings(settings=service.settings)

    assert (found["Postgres"].status, found["Temporal"].status) == ("ok", "ok")
    wrong_key = await findings(settings=service.settings.model_copy(update={"encryption_key": "another key " * 4}))
    assert "STEAD_ENCRYPTION_KEY" in wrong_key["Postgres"].text


async def test_servers_that_are_away_name_their_variables(monkeypatch):
    closed = f"{ports.HOST}:{ports.reserve()}"
    monkeypatch.setenv("TEMPORAL_ADDRESS", closed)
    found = await findings(settings=Settings(database_url=f"postgresql://stead:hunter2@{closed}/stead"))

    assert "STEAD_DATABASE_URL" in found["Postgres"].text
    assert "hunter2" not in found["Postgres"].text
    assert "TEMPORAL_ADDRESS" in found["Temporal"].text


async def test_mcp_servers_and_the_sandbox_are_tried(fake):
    working = make_agent(MCP(command=[sys.executable, "-m", "mcp_server_time"]), Sandbox(), name="a", model=on(fake))
    broken = make_agent(MCP(command=[sys.executable, "-c", "pass"]), name="b", model=on(fake))
    found = await findings(working, broken)

    assert [found[subject].status for subject in ("MCP of a", "Sandbox of a", "MCP of b")] == ["ok", "ok", "FAIL"]
    assert any("get_current_time" in request.tools for request in fake.requests)


async def test_missing_runsc_fails_the_sandbox_and_every_server_that_gvisor_was_to_confine(fake, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    command = [sys.executable, "-m", "mcp_server_time"]
    beside = make_agent(MCP(command=command, sandbox=True), Sandbox(isolation=GVisor()), name="a", model=on(fake))
    alone = make_agent(MCP(command=command, sandbox=GVisor()), name="b", model=on(fake))
    found = await findings(beside, alone)

    for subject in ("MCP of a", "Sandbox of a", "MCP of b"):
        assert found[subject].status == "FAIL"
        assert "apt install runsc" in found[subject].text
