"""Plans, sub-agents, verification and a move to a fallback model across a SIGKILL."""

import pytest

from stead.testing import Call, Fault, Reply
from tests.harness import eventually

AGENTS = "tests.faults.agents_with_features"


@pytest.mark.slow
async def test_plan_child_check_and_fallback_in_flight_all_survive_the_workers_death(site):
    held = ("second", "child", "check")
    site.target.traps.append(lambda visit: visit.token in held and site.release.wait(200))
    steps = [{"tool": "keyed", "arguments": {"token": token}} for token in ("first", "second", "third")]
    site.model.script([Reply(Call("propose_plan", steps=steps)), "Done."], match="planner")
    site.model.script([Reply(Call("delegate", agent="child", goal="Write.")), "Done."], match="parent")
    site.model.script([Reply(Call("keyed", token="child")), "Done."], match="Write.")
    site.model.script(["Done."], match="careful")

    def capped_after_a_write(request):
        if "haiku" in request.body["model"]:
            return site.release.wait(200) and "Done."
        if request.turn:
            return Fault(429, error_code="enforced_spend_limit_reached")
        return Reply(Call("keyed", token="moving"))

    site.model.script(capped_after_a_write, match="moving")
    worker = await site.worker(AGENTS)
    runs = [await site.submit(f"{site.agent}-{name}", name) for name in ("planner", "parent", "careful", "moving")]
    await eventually(lambda: all(site.target.commits(token) for token in held))
    await eventually(lambda: any("haiku" in request.body["model"] for request in site.model.requests))

    worker.kill()
    site.release.set()
    await site.worker(AGENTS)
    runs = [await site.ended(run) for run in runs]

    assert [(run["status"], run["usage"]["steps"], len(run["effects"])) for run in runs] == [
        ("resolved", 2, 3),
        ("resolved", 4, 1),
        ("resolved", 1, 0),
        ("resolved", 2, 1),
    ]
    assert sorted(visit.token for visit in site.target.commits()) == sorted(["first", "third", "moving", *held])
    assert len(site.model.requests) == 11
    assert len(await site.events(runs[-1], "model_fallback")) == 1
