"""The chaos harness passes on Stead, and fails on what it is meant to catch."""

from dataclasses import replace

import pytest

from chaos import faults, plans
from chaos.callers import Answer
from chaos.checks import judge
from chaos.evidence import Evidence
from chaos.faults import Fault
from chaos.figures import never_reached
from chaos.people import Delivery, Story
from chaos.plans import Plan, Planned
from chaos.probes import Stall
from chaos.script import Asked
from chaos.target import Visit
from chaos.trial import Trial, draw, hold


@pytest.mark.slow
def test_short_seed_breaks_no_guarantee(tmp_path):
    trial = Trial(seed=600, runs=16, faults=4, workers=2, seconds=180, steps_per_history=2)
    # A deploy, a half-open connection and the neighbour each take longer than all of these.
    kinds = ["kill_worker_in_write", "freeze_worker", "kill_postgres", "cut_model"]
    run_kinds = [kind for kind in plans.WEIGHTS if kind not in plans.NEIGHBOUR_KINDS]

    verdict = hold(replace(trial, kinds=kinds, run_kinds=run_kinds), tmp_path)

    assert verdict.broken == {}
    assert (verdict.figures["runs"], verdict.figures["faults"]) == (16, 4)
    assert verdict.figures["writes committed"] > 10


@pytest.mark.slow
def test_harness_fails_with_the_ledger_switched_off(tmp_path):
    trial = Trial(runs=4, faults=1, workers=1, seconds=180, kinds=["kill_worker_in_write"], aim_seconds=120)

    verdict = hold(replace(trial, run_kinds=["plain"], agents="tests.faults.agents_without_ledger"), tmp_path)

    assert "was committed 2 times" in verdict.broken["no_effect_twice"][0]


@pytest.mark.parametrize("seed", range(5))
def test_default_trial_has_every_kind_of_run_and_fault(seed):
    drawn = draw(Trial(seed=seed))

    assert len(drawn.stories) == Trial.runs
    assert {story.plan.kind for story in drawn.ordinary if story.plan.cancel_after is None} == set(plans.WEIGHTS)
    assert {fault.kind for fault in drawn.faults} == set(faults.WEIGHTS)


def test_seed_fixes_the_runs_and_the_faults():
    assert draw(Trial(seed=3)) == draw(Trial(seed=3))


def at(second):
    return f"1970-01-01T00:00:{second}+00:00"


def event(type, second, **data):
    return {"type": type, "at": at(second), "goal": "goal", **data}


def record(**fields):
    resolved = {"id": "run", "status": "resolved", "reason": None, "effects": []}
    return resolved | {"created_at": at(10), "ended_at": at(50)} | fields


def entry(id, token, outcome):
    return {"id": id, "tool": "unkeyed", "arguments": {"token": token, "amount": 5}, "outcome": outcome}


def broken(evidence):
    return [name for name, found in judge(evidence).items() if found]


def sound_evidence():
    """A worker was killed in an approved write, and a person said that it happened."""
    story = Story(
        Plan("goal", [[Planned("gated_unkeyed", "t", 5)]]),
        record(effects=[entry("e", "t", "done")]),
        [
            event("model_reply", 10, text="Turn 1."),
            event("attempt", 20, effect_id="e"),
            event("effect", 30, effect_id="e", outcome="unknown"),
        ],
        approved={"t": (5, 15)},
    )
    visit = Visit("t", 5, None, 7, 20.1, True, 20.5)
    kill = Fault("kill_worker", "worker-1", 1, 7, 20.2, 20.3)
    return Evidence([story], [visit], [Asked("goal", "Turn 1.", "worker-1", 9)], [kill])


@pytest.mark.parametrize(
    ("spoil", "check"),
    [
        (lambda e: e.stories[0].run.update(status="running"), "every_run_ends"),
        (lambda e: e.stories[0].run.update(status="abandoned", reason="internal_error"), "every_run_ends"),
        (lambda e: e.stories[0].run.update(status="escalated", reason="tool_unavailable"), "every_run_ends"),
        (lambda e: e.visits.append(e.visits[0]), "no_effect_twice"),
        (lambda e: e.stories[0].approved.clear(), "gated_effects_were_approved"),
        (lambda e: e.stories[0].approved.update(t=(1, 15)), "gated_effects_were_approved"),
        (lambda e: e.stories[0].approved.update(t=(5, 25)), "gated_effects_were_approved"),
        (lambda e: e.visits.clear(), "ledger_agrees"),
        (lambda e: e.stories[0].run["effects"].clear(), "ledger_agrees"),
        (lambda e: e.stories[0].run["effects"][0].update(outcome="failed"), "ledger_agrees"),
        (lambda e: e.stories[0].run["effects"].insert(0, entry("d", "t", "failed")), "ledger_agrees"),
        (lambda e: e.faults.clear(), "unknowns_have_a_cause"),
        (lambda e: vars(e.faults[0]).update(pid=8), "unknowns_have_a_cause"),
        (lambda e: vars(e.faults[0]).update(began=26, ended=27), "unknowns_have_a_cause"),
        (lambda e: vars(e.faults[0]).update(kind="drain_worker"), "unknowns_have_a_cause"),
        (lambda e: e.asked.append(Asked("goal", "Turn 1.", "worker-1", 11)), "no_reply_asked_for_again"),
        (lambda e: e.stalls.append(Stall("api", 10, 21)), "no_process_stalls"),
        (lambda e: e.stories[0].earlier_runs.append(record(status="waiting")), "resent_calls_are_joined"),
        (
            lambda e: e.stories[0].earlier_runs.append(
                record(reason="cancelled", effects=[entry("d", "t", "unknown")])
            ),
            "resent_calls_are_joined",
        ),
        (lambda e: e.stories[0].answers.append(Answer("run", "error", False)), "callers_are_told_the_truth"),
        (lambda e: e.stories[0].answers.append(Answer("other", "done", True)), "callers_are_told_the_truth"),
    ],
)
def test_each_check_catches_its_violation(spoil, check):
    evidence = sound_evidence()
    assert broken(evidence) == []

    spoil(evidence)

    assert broken(evidence) == [check]


@pytest.mark.parametrize(
    ("fault", "explains"),
    [
        (Fault("cut_target", "target", 1, None, 20.2, 21), True),
        (Fault("cut_target", "target", 1, None, 10, 19), False),
        (Fault("half_open_target", "target", 1, None, 20.2, 20.2), True),
        (Fault("cut_postgres", "worker-1", 1, 7, 20.2, 27), True),
        (Fault("cut_postgres", "worker-2", 1, 8, 20.2, 27), False),
        (Fault("half_open_postgres", "worker-1", 1, 7, 10, 10), True),
        (Fault("half_open_postgres", "worker-1", 1, 7, -20, -20), False),
        (Fault("cut_temporal", "worker-1", 1, 7, 20.2, 27), False),
        (Fault("half_open_temporal", "worker-1", 1, 7, 20.2, 20.2), False),
        (Fault("cut_model", "model", 1, None, 20.2, 27), False),
        (Fault("deploy", "agents", 1, None, 15, 30, release=1), False),
    ],
)
def test_only_a_fault_between_intent_and_outcome_explains_an_unknown(fault, explains):
    evidence = replace(sound_evidence(), faults=[fault])

    assert (broken(evidence) == []) is explains


@pytest.mark.parametrize(
    ("history", "deliveries", "checks"),
    [
        ("accepted done", "+result +result -error", []),
        ("accepted failed", "+error -result", []),
        ("accepted done done", "+result +result", ["pending_writes_settle_once"]),
        ("accepted failed done", "+result", ["pending_writes_settle_once"]),
        ("accepted done accepted done", "+result", ["pending_writes_settle_once"]),
        ("accepted failed", "+result +error", ["first_callback_wins"]),
        ("accepted done", "+result -result", ["first_callback_wins"]),
        ("accepted done", "-result", ["first_callback_wins"]),
        ("accepted done", "+error", ["ledger_agrees", "first_callback_wins"]),
        ("accepted", "+result", ["ledger_agrees", "first_callback_wins"]),
    ],
)
def test_pending_write_must_be_settled_once_by_the_callback_that_was_accepted(history, deliveries, checks):
    story = Story(
        Plan("goal", [[Planned("pending_unkeyed", "t", 5, callback="racing")]], kind="pending"),
        record(effects=[entry("e", "t", history.split()[-1])]),
        [event("effect", 30, effect_id="e", outcome=outcome) for outcome in history.split()],
        deliveries=[Delivery("t", each[1:], each[0] == "+", 30) for each in deliveries.split()],
    )

    assert broken(Evidence([story], [Visit("t", 5, None, 7, 20, True)], [], [])) == checks


def test_neighbour_is_no_cause_for_an_unknown():
    evidence = sound_evidence()
    evidence.stories.append(Story(Plan("large", [], kind="large_csv"), record(id="large")))
    assert broken(evidence) == []

    evidence.faults.clear()

    assert broken(evidence) == ["unknowns_have_a_cause", "neighbour_harms_nobody"]


def test_time_spent_frozen_is_no_stall():
    freeze = Fault("freeze_worker", "worker-1", 9, 7, 10, 19)

    assert broken(Evidence([], [], [], [freeze], [Stall("worker-1", 10, 21)])) == []
    assert broken(Evidence([], [], [], [freeze], [Stall("worker-2", 10, 21)])) == ["no_process_stalls"]


@pytest.mark.parametrize(
    ("first", "committed_at", "checks"),
    [("failed", 31, []), ("failed", 21, ["ledger_agrees"]), ("done", 31, ["ledger_agrees"])],
)
def test_repeated_call_runs_again_only_after_a_true_failure(first, committed_at, checks):
    story = Story(
        Plan("goal", [[Planned("unkeyed", "t", 5)]] * 2, kind="repeating"),
        record(effects=[entry("a", "t", first), entry("b", "t", "done")]),
        [event("attempt", 20, effect_id="a"), event("attempt", 30, effect_id="b")],
    )

    assert broken(Evidence([story], [Visit("t", 5, None, 7, committed_at, True)], [], [])) == checks


@pytest.mark.parametrize(
    ("kind", "checks"),
    [("planning", []), ("plain", ["ledger_agrees"])],
)
def test_only_a_plan_may_skip_the_writes_after_a_failure(kind, checks):
    plan = Plan("goal", [[Planned("unkeyed", "t", 5), Planned("unkeyed", "u", 5)]], kind=kind)

    assert broken(Evidence([Story(plan, record(effects=[entry("a", "t", "failed")]))], [], [], [])) == checks


def test_ungated_step_of_a_rejected_plan_must_not_run():
    plan = Plan("goal", [[Planned("unkeyed", "t", 5, verdict="reject")]], kind="planning")
    story = Story(plan, record(effects=[entry("a", "t", "done")]))

    assert broken(Evidence([story], [Visit("t", 5, None, 7, 20, True)], [], [])) == ["gated_effects_were_approved"]


@pytest.mark.parametrize(
    ("fields", "waited_for", "checks"),
    [
        ({"status": "escalated", "reason": "tool_unavailable", "detail": "Nobody serves seasonal-0."}, set(), []),
        ({"status": "escalated", "reason": "tool_unavailable", "detail": "?"}, set(), ["removed_agents_are_named"]),
        ({"status": "running", "ended_at": None}, {"worker"}, ["every_run_ends"]),
        ({"status": "running", "ended_at": None}, set(), ["every_run_ends", "removed_agents_are_named"]),
    ],
)
def test_run_of_a_removed_agent_must_end_and_say_why(fields, waited_for, checks):
    story = Story(Plan("goal", [], kind="removed_agent", agent="seasonal-0"), record(**fields), waited_for=waited_for)
    deploy = Fault("deploy", "agents", 1, None, 15, 30, release=1)

    assert broken(Evidence([story], [], [], [deploy])) == checks


@pytest.mark.parametrize(
    ("children", "checks"),
    [
        ([record(goal="child")], []),
        ([], ["sub_agents_run_once"]),
        ([record(goal="child")] * 2, ["sub_agents_run_once"]),
        ([record(goal="child", status="running")], ["every_run_ends"]),
        ([record(goal="child", status="abandoned", reason="internal_error")], ["every_run_ends"]),
    ],
)
def test_delegation_makes_one_child_that_resolves(children, checks):
    plan = Plan("goal", [[Planned("delegate", "t", child=Plan("child", [], agent="helper"))]])

    assert broken(Evidence([Story(plan, record(), children=children)], [], [], [])) == checks


@pytest.mark.parametrize(
    ("status", "times", "sound"),
    [("resolved", 1, True), ("resolved", 0, False), ("resolved", 2, False), ("abandoned", 1, False)],
)
def test_only_a_run_that_was_not_abandoned_leaves_its_fact_once(status, times, sound):
    call = Planned("remember", "t")
    story = Story(Plan("goal", [[call]]), record(status=status), memories=[{"text": call.fact}] * times)

    assert (broken(Evidence([story], [], [], [])) == []) is sound


def test_trial_fails_when_it_never_reaches_what_it_drew():
    story = Story(Plan("goal", [], kind="compacting"), record())
    cut = Fault("cut_model", "model", 1, None, 20, 21)
    evidence = Evidence([story], [], [], [cut])
    assert list(never_reached(evidence)) == ["compactions: 0", "cut_model broke no connection"]

    story.events.append(event("compacted", 20))
    cut.connections = 1

    assert list(never_reached(evidence)) == []
