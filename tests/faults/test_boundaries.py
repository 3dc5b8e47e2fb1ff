"""A crash at each boundary of the ledger."""

from tests.harness import eventually
from tests.outside import outcomes, until

TOOLS = ("keyed", "unkeyed", "reconciled")
ONCE = [("done", 1)] * 3
# For each boundary and each of the tools: the ledger's outcome after the crash, and the commits in the target's log.
EXPECTED = {
    "intent_uncommitted": ONCE,
    "intent_recorded": ONCE,
    "attempt_claimed": [("done", 1), ("unknown", 0), ("failed", 0)],
    "sent": [("done", 1), ("unknown", 1), ("done", 1)],
    "outcome_uncommitted": [("done", 1), ("unknown", 1), ("done", 1)],
    "outcome_recorded": ONCE,
    "result_recorded": ONCE,
}


async def test_crash_at_each_boundary_repeats_nothing_and_hides_nothing(site, tmp_path):
    """Each run is stopped at its own boundary in turn, so that one SIGKILL finds them all there."""
    (stalled := tmp_path / "stalled").mkdir()
    doomed = await site.worker(
        "tests.faults.agents_that_stall", STALLED=str(stalled), CHAOS_TIMEOUT="10", STEAD_DATABASE_POOL="20"
    )
    runs = {}
    for boundary in EXPECTED:
        for tool in TOOLS:
            runs[boundary, tool] = await site.call(tool, f"{boundary}.{tool}")
        await eventually(lambda: len(list(stalled.iterdir())) == len(runs), what=boundary)

    doomed.kill()
    await site.worker()

    found = {boundary: [] for boundary in EXPECTED}
    for (boundary, tool), run in runs.items():
        (outcome,) = outcomes(await until(site, run, lambda now: now["status"] != "running"))
        found[boundary].append((outcome, len(site.target.commits(f"{boundary}.{tool}"))))
    assert found == EXPECTED
    assert sum(request.turn == 0 for request in site.model.requests) == len(runs)
