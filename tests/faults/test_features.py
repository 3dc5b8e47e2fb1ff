"""Plans, sub-agents and verification across a SIGKILL."""

from stead.testing import Call, Reply
from tests.harness import eventually

AGENTS = "tests.faults.agents_with_features"


async def test_plan_child_and_check_in_flight_all_survive_the_workers_death(site):
    held = ("second", "child", "check")
    site.target.traps.append(lambda visit: visit.token in held and site.release.wait(200))
    steps = [{"tool": "keyed", "arguments": {"token": token}} for token in ("first", "second", "third")]
    site.model.script([Reply(Call("propose_plan", steps=steps)), "Done."], match="planner")
    site.model.script([Reply(Call("delegate", agent="child", goal="Write.")), "Done."], match="parent")
    site.model.script([Reply(Call("keyed", token="child")), "Done."], match="Write.")
    site.model.script(["Done."], match="careful")
    worker = await site.worker(AGENTS)
    runs = [await site.submit(f"{site.agent}-{name}", name) for name in ("planner", "parent", "careful")]
    await eventually(lambda: all(site.target.commits(token) for token in held))

    worker.kill()
    site.release.set()
    await site.worker(AGENTS)
    runs = [await site.ended(run) for run in runs]

    assert [(run["status"], run["usage"]["steps"], len(run["effects"])) for run in runs] == [
        ("resolved", 2, 3),
        ("resolved", 4, 1),
        ("resolved", 1, 0),
    ]
    assert sorted(visit.token for visit in site.target.commits()) == sorted(["first", "third", *held])
    assert len(site.model.requests) == 7
