"""The `stead` fixture that users get, here on the session's servers."""

import re
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest

from stead import Ask, Model, SteadError, tool
from stead.evals.servers import Servers
from stead.testing import Call, Reply, fixtures
from tests.bank import PAY, Bank
from tests.harness import make_agent
from tests.loopback import Site
from tests.outside import Outside

stead = fixtures.stead


@pytest.fixture(scope="session")
def _stead_servers(servers):
    return Servers(servers.postgres.url, servers.temporal.address)


@pytest.fixture
def deployment(monkeypatch):
    """Stands for whatever a developer's shell names."""
    with Site() as site:
        for name in ("STEAD_URL", "STEAD_DATABASE_URL", "TEMPORAL_ADDRESS", "ANTHROPIC_BASE_URL", "HTTP_PROXY"):
            monkeypatch.setenv(name, site.url)
        yield site


def test_the_manuals_example_passes_and_reaches_no_deployment(deployment, stead, tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs" / "testing.md").read_text()
    exec(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)[0], example := {})

    assert stead.client.runs() == []
    example["test_large_refund_waits_for_a_person"](stead, tmp_path, monkeypatch)

    assert (example["pytest_plugins"], deployment.requests) == ([fixtures.__name__], [])


async def test_restricted_review_of_a_sub_agent_is_decided_and_mistakes_are_named(stead):
    @tool(effect="irreversible", approval=Ask(count=2), reviewers="finance", four_eyes=True)
    def pay(amount: int) -> str:
        return f"Paid {amount}."

    clerk = make_agent(pay)
    manager = make_agent(agents=[clerk])
    stead.model.script([Reply(Call("delegate", agent=clerk.name, goal="Pay it.")), "Settled."], match="Settle")
    stead.model.script([Reply(Call("pay", amount=5)), "Paid."], match="Pay it.")
    assert stead.client.runs() == []

    waiting = stead.run(manager, "Settle the bill.", user="ann")
    run = stead.decide(waiting.reviews[0], "approve", arguments={"amount": 4})

    assert (run.id, run.output) == (waiting.id, "Settled.")
    assert [effect.arguments for effect in stead.client.get(run.children[0]).effects] == [{"amount": 4}]
    with pytest.raises(AssertionError, match="no script matches 'Something else"):
        stead.run(manager, "Something else.")
    with pytest.raises(SteadError, match="already run another agent"):
        stead.run(make_agent(name=manager.name), "Settle the bill.")


def test_run_returns_at_a_pending_call_and_at_a_long_sleep_and_waits_out_a_short_one(stead):
    bank = Bank()
    naps = [Reply(Call("sleep", seconds=seconds, reason=f"{seconds} s")) for seconds in (0.6, 3600)]
    stead.model.script([PAY, *naps])

    run = stead.run(make_agent(bank.pay, sleep=3600), "Pay Ann.")
    assert [wait.kind for wait in run.waiting_for] == ["callback"]
    assert httpx2.post(bank.contexts[0].callback_url, trust_env=False).status_code == 202

    assert [wait.summary for wait in stead.wait(run).waiting_for] == ["3600 s"]


def test_run_returns_when_it_is_queued_behind_one_that_needs_the_test(stead):
    agent = make_agent(Outside().send(approval="always"))
    stead.model.script(["Next."])
    stead.model.script([Reply(Call("send", to="ann")), "Sent."], match="First")
    first = stead.run(agent, "First", concurrency_key="k")

    second = stead.run(agent, "Second", concurrency_key="k")

    assert [wait.kind for wait in second.waiting_for] == ["queue"]
    stead.decide(first.reviews[0], "approve")
    assert stead.wait(second).output == "Next."


def test_script_stands_in_for_a_model_of_any_provider_with_no_key(deployment, stead):
    hosted = Model("gpt-4o", api="chat", base_url=deployment.url, secret="NOT_SET")
    stead.model.script(["Done."])
    for model in ("openai:gpt-5.4", "bedrock:us.anthropic.claude-sonnet-5-5", hosted):
        assert stead.run(make_agent(model=model), "Help.").output == "Done."

    assert [request.api for request in stead.model.requests] == ["responses", "messages", "chat"]
    assert deployment.requests == []


def test_package_needs_no_pytest_and_the_plugin_loads_no_server():
    program = (
        "import sys, stead.testing; assert 'pytest' not in sys.modules;"
        "import stead.testing.fixtures; assert not {'anthropic', 'temporalio', 'fastapi'} & set(sys.modules)"
    )

    subprocess.run([sys.executable, "-c", program], check=True)


def test_an_agent_that_is_closed_to_default_runs_in_its_first_tenant(stead):
    stead.model.script(["Done."])

    assert stead.run(make_agent(tenants=["ops", "acme"]), "Help.").tenant == "ops"
