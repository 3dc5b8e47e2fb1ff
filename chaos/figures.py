"""Counts what really happened in a trial, so that none can pass by never getting there."""

from collections import Counter
from collections.abc import Iterator

from chaos import checks
from chaos.evidence import Evidence

PROOFS = {
    "pending": ["writes accepted", "callbacks that came early", "callbacks repeated", "callbacks lost", "sleeps"],
    "gateway": ["sendings that joined a call"],
    "planning": ["plan steps run"],
    "delegating": ["sub-agents resolved"],
    "compacting": ["compactions"],
    "remembering": ["facts kept"],
    "repeating": ["repeats rejected for their warning"],
    "large_csv": ["gated calls made after a large CSV"],
    "large_result": ["large results recorded"],
    "large_input": ["large inputs run", "inputs refused for their size"],
    "removed_agent": ["runs ended for a removed agent"],
    "removed_sub_agent": ["delegations to a removed agent refused"],
    "added_agent": ["runs of an added agent resolved"],
}
"""For each kind of run, the counts that must not be 0 in a trial that has it."""


def count(evidence: Evidence) -> dict[str, object]:
    effects = [effect for _, run in evidence.runs for effect in run["effects"]]
    events = [event for story in evidence.stories for event in story.events]
    stalls = [checks.stalled_seconds(evidence, stall) for stall in evidence.stalls]
    return {
        "runs": len(evidence.runs),
        "runs by kind": dict(Counter(story.plan.kind for story, _ in evidence.runs)),
        "endings": dict(Counter(run["reason"] or run["status"] for _, run in evidence.runs)),
        "faults": len(evidence.faults),
        "faults by kind": dict(Counter(fault.kind for fault in evidence.faults)),
        "connections broken": _connections_broken(evidence),
        "writes committed": len(evidence.commits),
        "repeats stopped by a key": len(evidence.visits) - len(evidence.commits),
        "ledger": dict(Counter(effect["outcome"] for effect in effects)),
        "ever unknown": sum(event["outcome"] == "unknown" for event in evidence.events("effect")),
        "settled by a late result": sum(event.get("via") == "late_result" for event in events),
        "model replies": len(evidence.events("model_reply")),
        "model requests": len(evidence.asked),
        "model calls that failed": len(evidence.events("model_failed")),
        "stale requests from thawed workers": sum(in_hand for _, in_hand in checks.late_requests(evidence)),
        "longest stall in seconds": round(max(stalls, default=0), 1),
        **_features(evidence),
    }


def never_reached(evidence: Evidence) -> Iterator[str]:
    """Name what the trial set out to provoke, and did not."""
    counts = _features(evidence)
    plans = [story.plan for story in evidence.stories if story.plan.cancel_after is None]
    proofs = {proof for plan in plans for proof in PROOFS.get(plan.kind, [])}
    if any(plan.kind == "repeating" and not plan.steps[0][0].gated for plan in plans):
        proofs.add("repeats held")
    if sum(plan.kind == "remembering" for plan in plans) >= 10:  # The first ones have nothing to recall.
        proofs.add("recalls")
    if any(plan.is_neighbour for plan in plans):
        proofs.add("innocent writes beside the neighbour")
    for proof in sorted(proofs):
        if not counts[proof]:
            yield f"{proof}: 0"
    for kind, connections in _connections_broken(evidence).items():
        if not connections:
            yield f"{kind} broke no connection"


def _connections_broken(evidence: Evidence) -> dict[str, int]:
    broken: Counter[str] = Counter()
    for fault in evidence.faults:
        if fault.server:
            broken[fault.kind] += fault.connections
    return dict(broken)


def _features(evidence: Evidence) -> dict[str, int]:
    stories = evidence.stories
    results = evidence.events("tool_result")
    resolved = Counter(story.plan.kind for story, run in evidence.runs if run["status"] == "resolved")
    done = Counter(
        effect["tool"] for _, run in evidence.runs for effect in run["effects"] if effect["outcome"] == "done"
    )
    innocent = {token for story in stories if not story.plan.is_neighbour for token in story.plan.calls}
    planned = [event for story in stories if story.plan.kind == "planning" for event in story.events]
    lacking = [story for story, run in evidence.runs if run["reason"] == "tool_unavailable"]
    return {
        **_waits(evidence),
        "plan steps run": sum(event["type"] == "tool_call" and event["tool"] != "propose_plan" for event in planned),
        "plans run through": sum(event["tool"] == "propose_plan" and not event.get("error") for event in results),
        "sub-agents resolved": sum(child["status"] == "resolved" for story in stories for child in story.children),
        "compactions": len(evidence.events("compacted")),
        "facts kept": sum(entry["kind"] == "fact" for story in stories for entry in story.memories),
        "recalls": len(evidence.events("recalled")),
        "sendings that joined a call": sum(answer.joined for story in stories for answer in story.answers),
        "calls that got another run": sum(len(story.earlier_runs) for story in stories),
        "repeats held": len(evidence.events("repeat_held")),
        "repeats rejected for their warning": sum(len(story.rejected_repeats) for story in stories),
        "runs seen waiting for a worker": sum("worker" in story.waited_for for story in stories),
        "runs ended for a removed agent": sum(bool(evidence.removal_of(story.plan.agent)) for story in lacking),
        "delegations to a removed agent refused": sum(event.get("error") == "retired" for event in results),
        "runs of an added agent resolved": resolved["added_agent"],
        "gated calls made after a large CSV": done["gated_numbers"],
        "large results recorded": done["bulk"],
        "large inputs run": resolved["large_input"],
        "inputs refused for their size": sum(story.refusals for story in stories),
        "innocent writes beside the neighbour": sum(
            visit.token in innocent and bool(evidence.neighbours_at(visit.began, visit.began))
            for visit in evidence.commits
        ),
    }


def _waits(evidence: Evidence) -> dict[str, int]:
    deliveries = [delivery for story in evidence.stories for delivery in story.deliveries]
    accepted = [delivery for delivery in deliveries if delivery.accepted]
    answered_at = {visit.token: visit.ended or 0 for visit in evidence.commits}
    closed = Counter((event["kind"], event["how"]) for event in evidence.events("wait_closed"))
    return {
        "writes accepted": sum(event["outcome"] == "accepted" for event in evidence.events("effect")),
        "callbacks that came early": sum(delivery.at < answered_at[delivery.token] for delivery in accepted),
        "callbacks repeated": len(accepted) - len({delivery.token for delivery in accepted}),
        "callbacks refused": len(deliveries) - len(accepted),
        "callbacks lost": closed["callback", "timed_out"],
        "settled by a poll": sum(event["via"] == "poll" for event in evidence.events("callback")),
        "sleeps": closed["sleep", "timed_out"],
    }
