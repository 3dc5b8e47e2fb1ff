"""Long-term memory across a SIGKILL."""

import pytest

from tests.harness import eventually
from tests.memory.embedders import kept, remember, shown

AGENTS = "tests.faults.agents_with_memory"


@pytest.mark.slow
async def test_recall_and_consolidation_in_flight_both_happen_once_after_the_workers_death(site):
    held = ("recalling", "consolidating")
    site.target.traps.append(lambda visit: visit.token in held and site.release.wait(200))
    site.model.script([remember("Ann is consolidating her loans."), "Done."], match="Note")
    site.model.script(["Done."], match="recalling")
    worker = await site.worker(AGENTS)
    await site.post("memories", user="ann", text="Ann likes green tea.")
    noted = await site.ended(await site.submit(site.agent, "Note this.", user="ann"))
    asking = await site.submit(site.agent, "Try recalling Ann's green tea.", user="ann")
    await eventually(lambda: all(site.target.commits(token) for token in held))
    assert await kept(site, run_id=noted["id"]) == []

    worker.kill()
    site.release.set()
    await site.worker(AGENTS)

    assert (await site.ended(asking))["status"] == "resolved"
    assert shown(site).count("Ann likes green tea.") == 1
    entries = await eventually(lambda: kept(site, run_id=noted["id"], superseded=True))
    assert [entry["text"] for entry in entries] == ["Ann is consolidating her loans."]
    assert len(site.model.requests) == 3
