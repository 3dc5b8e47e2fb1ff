import importlib
from pathlib import Path

import pytest
from temporalio.client import Client, WorkflowFailureError
from temporalio.testing import ActivityEnvironment

from stead import SteadError, serve
from stead.testing import Reply
from tests.harness import eventually, unique


@pytest.fixture
def example(stead, servers, monkeypatch):
    variables = {
        "STEAD_URL": stead.url,
        "STEAD_API_KEY": stead.key,
        "STEAD_DATABASE_URL": stead.settings.database_url,
        "STEAD_ENCRYPTION_KEY": stead.settings.encryption_key,
        "STEAD_JANITOR_SECONDS": "0",
        "STEAD_DRAIN_SECONDS": "0.2",
        "TEMPORAL_ADDRESS": servers.temporal.address,
        "ANTHROPIC_BASE_URL": stead.model.url,
        "ANTHROPIC_API_KEY": "test",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "examples")
    return importlib.import_module("own_workflow")


async def test_own_workflow_gets_the_runs_ending_from_a_worker_in_its_process(stead, example, capsys):
    stead.model.script(["Urgent."])

    await example.main()

    assert capsys.readouterr().out == "{'output': 'Urgent.', 'reason': None, 'status': 'resolved'}\n"
    attempts = ActivityEnvironment()
    assert await attempts.run(example.start_run, "Again.") == await attempts.run(example.start_run, "Again.")


async def test_cancelling_the_workflow_cancels_the_run(stead, example, servers):
    stead.model.script([Reply("Late.", delay=600)])
    temporal = await Client.connect(servers.temporal.address)
    async with serve(example.triage, queue=stead.queue), example.own_worker(temporal):
        ticket = await temporal.start_workflow(example.Ticket.run, "Slow.", id=unique("ticket"), task_queue="tickets")

        async def awaiting():
            pending = (await ticket.describe()).raw_description.pending_activities
            return any(each.activity_type.name == "await_run" for each in pending)

        await eventually(awaiting)
        await ticket.cancel()

        with pytest.raises(WorkflowFailureError):
            await ticket.result()
        run = (await stead.get("runs", agent="triage"))["items"][0]
        assert (await stead.ended(run))["reason"] == "cancelled"


async def test_serve_refuses_what_is_not_agents():
    with pytest.raises(SteadError, match="takes an Agent"):
        async with serve("agents.py"):
            pass
