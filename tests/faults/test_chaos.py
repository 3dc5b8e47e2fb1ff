"""The chaos harness passes on Stead, and fails on what it is meant to catch."""

from dataclasses import replace

import pytest

from chaos.checks import Evidence, judge
from chaos.faults import Fault
from chaos.people import Story
from chaos.plans import Asked, Plan, Planned
from chaos.target import Visit
from chaos.trial import Trial, hold


def test_short_seed_breaks_no_guarantee(tmp_path):
    verdict = hold(Trial(seed=600, runs=16, faults=4, workers=2, seconds=180, steps_per_history=2), tmp_path)

    assert verdict.broken == {}
    assert (verdict.figures["runs"], verdict.figures["faults"]) == (16, 4)
    assert verdict.figures["writes committed"] > 10


def test_harness_fails_with_the_ledger_switched_off(tmp_path):
    trial = Trial(runs=4, faults=1, workers=1, seconds=180, kinds=["kill_worker_in_write"], aim_seconds=120)

    verdict = hold(replace(trial, agents="tests.faults.agents_without_ledger"), tmp_path)

    assert "was committed 2 times" in verdict.broken["no_effect_twice"][0]


def sound_evidence():
    """A worker was killed in an approved write, and a person said that it happened."""

    def event(type, second, **data):
        return {"type": type, "at": f"1970-01-01T00:00:{second}+00:00", **data}

    effect = {"id": "e", "arguments": {"token": "t", "amount": 5}, "outcome": "done"}
    story = Story(
        Plan("goal", [[Planned("gated_unkeyed", "t", 5, 0, "approve")]], None),
        {"id": "run", "status": "resolved", "reason": None, "effects": [effect]},
        [
            event("model_reply", 10, step=1),
            event("attempt", 20, effect_id="e"),
            event("effect", 30, effect_id="e", outcome="unknown"),
        ],
        approved={"t": (5, 15)},
    )
    visit, kill = Visit("t", 5, None, 7, 20.1, True, 20.5), Fault("kill_worker", "worker-1", 1, 7, 20.2, 20.3)
    return Evidence([story], [visit], [Asked("goal", 1, "worker-1", 9)], [kill])


@pytest.mark.parametrize(
    ("spoil", "check"),
    [
        (lambda e: e.stories[0].run.update(status="running"), "every_run_ends"),
        (lambda e: e.stories[0].run.update(status="abandoned", reason="internal_error"), "every_run_ends"),
        (lambda e: e.visits.append(e.visits[0]), "no_effect_twice"),
        (lambda e: e.stories[0].approved.clear(), "gated_effects_were_approved"),
        (lambda e: e.stories[0].approved.update(t=(1, 15)), "gated_effects_were_approved"),
        (lambda e: e.stories[0].approved.update(t=(5, 25)), "gated_effects_were_approved"),
        (lambda e: e.visits.clear(), "ledger_agrees"),
        (lambda e: e.stories[0].run["effects"].clear(), "ledger_agrees"),
        (lambda e: e.stories[0].run["effects"][0].update(outcome="failed"), "ledger_agrees"),
        (lambda e: e.faults.clear(), "unknowns_have_a_cause"),
        (lambda e: vars(e.faults[0]).update(pid=8), "unknowns_have_a_cause"),
        (lambda e: vars(e.faults[0]).update(began=26, ended=27), "unknowns_have_a_cause"),
        (lambda e: vars(e.faults[0]).update(kind="drain_worker"), "unknowns_have_a_cause"),
        (lambda e: e.asked.append(Asked("goal", 1, "worker-1", 11)), "no_reply_asked_for_again"),
    ],
)
def test_each_check_catches_its_violation(spoil, check):
    evidence = sound_evidence()
    assert not any(judge(evidence).values())

    spoil(evidence)

    assert [name for name, found in judge(evidence).items() if found] == [check]
