"""Workers that are killed, frozen and drained."""

import asyncio

import httpx2
import pytest

from stead.testing import Reply
from tests.harness import eventually
from tests.outside import outcomes, until


async def health(worker, path):
    async with httpx2.AsyncClient(timeout=30) as http:
        response = await http.get(worker.url + path)
    return response.status_code, response.text


async def test_spare_worker_takes_over_whatever_a_killed_one_was_doing(site):
    doomed = await site.worker("tests.faults.agents_that_refund")
    undoing = await site.ended(await site.call("unkeyed", "letter"))
    site.target.traps.append(lambda visit: visit.token == "undo letter" and site.release.wait(200))
    await site.post(f"runs/{undoing['id']}/undo")
    keyed, unkeyed, refund = [await site.hold(tool, tool) for tool in ("keyed", "unkeyed", "refund")]
    site.model.script(lambda request: Reply("Done.", delay=600 if doomed.pid else 0), match="Think")
    thinking = await site.submit(site.agent, "Think.")
    await eventually(lambda: site.target.commits("undo letter") and site.model.requests[-1].goal == "Think.")
    await site.worker("tests.faults.agents_that_refund")

    doomed.kill()
    site.release.set()

    assert (await site.ended(thinking))["output"] == "Done."
    assert outcomes(await site.ended(keyed)) == ["done"]
    assert (await site.review(unkeyed))["kind"] == "outcome"
    assert "Already refunded." in (await site.review(refund))["why"]
    assert await site.ever(refund) == ["unknown"]
    undoing = await until(site, undoing, lambda now: now["undo"]["status"] == "finished")
    assert "outcome is unknown" in undoing["undo"]["not_undone"][0]["why"]
    tokens = sorted(visit.token for visit in site.target.commits())
    assert tokens == ["keyed", "letter", "refund", "undo letter", "unkeyed"]


@pytest.mark.slow
async def test_frozen_worker_wakes_and_its_result_settles_the_review(site):
    frozen = await site.worker()
    run = await site.hold("unkeyed", "letter")
    frozen.freeze()
    site.release.set()
    await site.worker()
    review = await site.review(run)

    frozen.thaw()

    assert (await site.ended(run))["status"] == "resolved"
    assert (await site.ever(run), len(site.target.visits)) == (["unknown", "done"], 1)
    assert (await site.get(f"reviews/{review['id']}"))["decision"]["via"] == "late_result"
    assert site.model.requests[-1].results[0].text == "receipt for letter"


async def test_deploy_lets_a_write_finish(site):
    old = await site.worker(STEAD_DRAIN_SECONDS="120")
    assert [await health(old, path) for path in ("/healthz", "/readyz")] == [(200, "ok")] * 2
    run = await site.hold("unkeyed", "letter")

    old.ask_to_stop()
    await site.worker()
    assert [await health(old, path) for path in ("/healthz", "/readyz")] == [(200, "ok"), (503, "draining")]
    site.release.set()

    assert (await site.ended(run))["status"] == "resolved"
    assert (await site.ever(run), len(site.target.visits)) == (["done"], 1)
    await eventually(lambda: old.pid is None)
    assert old.ending() == "exited with status 0"


async def test_drain_ends_at_its_time_even_with_a_write_stuck(site):
    worker = await site.worker(STEAD_DRAIN_SECONDS="0.5")
    await site.hold("unkeyed", "letter")

    worker.ask_to_stop()

    await eventually(lambda: worker.pid is None)
    assert worker.ending() == "exited with status 0"
    assert "still in flight" in await asyncio.to_thread(worker.log.path.read_text)
