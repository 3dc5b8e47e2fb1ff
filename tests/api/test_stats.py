"""Statistics, metrics and alert rules."""

import re
from decimal import Decimal
from pathlib import Path

import yaml
from prometheus_client.parser import text_string_to_metric_families

from stead import Human
from stead.testing import Call, Reply
from tests.harness import eventually, make_agent, unique
from tests.outside import SEND, Outside

ALERTS = Path(__file__).parents[2] / "deploy" / "alerts.yml"


async def test_stats_and_metrics_count_what_happened(stead):
    agent = make_agent(Outside().send(effect="irreversible"), human=Human(usd=4, seconds=600))
    stead.model.script([SEND, "Done."])
    stead.model.script([Reply(Call("send", nobody=1)), Reply(Call("escalate", summary="Stuck."))], match="hard")
    await stead.serve(agent)
    runs = [await stead.submit(agent, goal) for goal in ("quick", "slow", "hard", "waiting")]
    quick, slow = [await stead.review(run) for run in runs[:2]]
    for review, seconds in ((quick, 1), (slow, 60)):
        await stead.decide(review)
        aged = "UPDATE reviews SET created_at = decided_at - make_interval(secs => $2) WHERE id = $1"
        await stead.sql(aged, review["id"], seconds)
    ended = [await stead.ended(run) for run in runs[:3]]
    await stead.review(runs[3])

    (row,) = (await stead.get("stats", agent=agent.name, by_version=True))["items"]

    assert {name: row[name] for name in ("version", "runs", "waiting", "endings", "steps_per_run", "human")} == {
        "version": ended[0]["version"],
        "runs": 4,
        "waiting": 1,
        "endings": {"resolved": 2, "blocked": 1},
        "steps_per_run": 2,
        "human": {"usd": "4", "seconds": 600},
    }
    rates = ("success_rate", "escalation_rate", "tool_error_rate", "reflex_approval_rate", "median_seconds_to_decision")
    assert [row[name] for name in rates] == [0.6667, 0.3333, 0.25, 0.5, 1]
    assert Decimal(row["usd_per_resolved_run"]) == round(sum(Decimal(run["usage"]["usd"]) for run in ended) / 2, 6)
    assert sum(row["runs"] for row in (await stead.get("stats", agent=agent.name, period="hour"))["items"]) == 4
    assert (await (await stead.key_for(unique("tenant"))).get("stats"))["items"] == []

    async def scraped():
        families = text_string_to_metric_families((await stead.http.get("/metrics")).text)
        return {s.name: s.value for family in families for s in family.samples if s.labels["agent"] == agent.name}

    metrics = await eventually(scraped)
    assert (metrics["stead_escalation_rate"], metrics["stead_human_usd"]) == (0.3333, 4)
    rules = yaml.safe_load(ALERTS.read_text())["groups"][0]["rules"]
    assert {name for rule in rules for name in re.findall(r"stead_\w+", rule["expr"])} <= metrics.keys()
