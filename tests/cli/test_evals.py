import json
from xml.etree import ElementTree

import pytest

from stead.testing import Call, Reply
from stead.worker.loading import load_agents
from tests.harness import unique

AGENTS = '''
from stead import Agent, tool

@tool(effect="read")
def price(item: str) -> int:
    """The price of an item."""
    return 12

agent = Agent(name="NAME", model="claude-sonnet-5-5", instructions="Help.", tools=[price])
'''


@pytest.mark.slow
async def test_recorded_run_catches_a_changed_tool_against_its_baseline(stead, cli, tmp_path):
    (agents := tmp_path / "priced.py").write_text(AGENTS.replace("NAME", unique("agent")))
    (agent,) = load_agents(str(agents))[1]
    run = await stead.play(agent, [Reply(Call("price", item="mug")), "It is 12."])
    cli.env |= {"STEAD_URL": stead.url, "STEAD_API_KEY": stead.key}
    await cli("eval", "record", run["id"], "--name", "[red]mug", "-o", "cases.jsonl")

    # An eval that looked at the deployment that these name would find no such namespace, or add a run to it.
    cli.env |= {"STEAD_DATABASE_URL": stead.settings.database_url, "TEMPORAL_NAMESPACE": "production"}
    command = ["eval", "cases.jsonl", "--agents", "priced.py", "--scripted"]
    assert "1 of 1 cases passed" in await cli(*command, "--json", "out/baseline.json")
    assert json.loads((tmp_path / "out/baseline.json").read_text())["summary"]["success_rate"] == 1

    agents.write_text(agents.read_text().replace("item: str", "product_id: str"))
    said = await cli(*command, "--baseline", "out/baseline.json", "--junit", "j.xml", "--html", "r.html", expect=3)
    assert 'Departs at step 1: price {"item":"mug"} is now refused, as invalid_arguments' in said
    assert "the schema of price changed" in said
    assert "[red]mug passed 1 of 1 trials, and now passes 0 of 1." in said
    assert ElementTree.parse(tmp_path / "j.xml").getroot().get("failures") == "2"
    assert "Departs at step 1" in (tmp_path / "r.html").read_text()
    assert len((await stead.get("runs", agent=agent.name))["items"]) == 1


async def test_eval_without_a_key_points_to_scripted_replies(cli, tmp_path):
    (tmp_path / "priced.py").write_text(AGENTS)
    (tmp_path / "cases.yaml").write_text("{name: n, goal: g}")
    assert "Or pass --scripted" in await cli("eval", "cases.yaml", "--agents", "priced.py", expect=1)
