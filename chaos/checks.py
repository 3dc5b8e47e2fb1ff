"""The judge. Each check compares Stead's record with what the target, the model and the people saw."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from chaos.faults import Fault
from chaos.people import LIVE, Json, Story
from chaos.plans import Asked
from chaos.target import Visit

SLACK = 3.0
"""Seconds that a busy worker may need between the ledger and the target, or to send a request after it thaws."""


@dataclass
class Evidence:
    stories: list[Story]
    visits: list[Visit]
    asked: list[Asked]
    faults: list[Fault]

    @property
    def commits(self) -> list[Visit]:
        return [visit for visit in self.visits if visit.committed]

    @property
    def runs(self) -> list[tuple[Story, Json]]:
        return [(story, story.run) for story in self.stories if story.run]


def every_run_ends(evidence: Evidence) -> Iterator[str]:
    """And no fault fails one: it resolves, unless it was cancelled or had a write in doubt."""
    for story in evidence.stories:
        run = story.run
        if run is None or run["status"] in LIVE:
            yield f"{story.plan.goal} did not end ({run['id'] if run else 'never accepted'})"
            continue
        allowed = {None, "cancelled"} if story.plan.cancel_after is not None else {None}
        if run["reason"] == "outcome_unknown" and any(e["type"] == "attempt" for e in story.events):
            doubted = any(e["type"] == "effect" and e["outcome"] in ("unknown", "failed") for e in story.events)
            allowed |= {"outcome_unknown"} if doubted else set()
        if run["reason"] not in allowed:
            yield f"{run['id']} ended as {run['reason']}"


def no_effect_twice(evidence: Evidence) -> Iterator[str]:
    for token, times in Counter(visit.token for visit in evidence.commits).items():
        if times > 1:
            yield f"{token} was committed {times} times"


def gated_effects_were_approved(evidence: Evidence) -> Iterator[str]:
    stories = {token: story for story in evidence.stories for token in story.plan.calls}
    for visit in evidence.visits:
        story = stories[visit.token]
        if story.plan.calls[visit.token].tool.startswith("gated"):
            amount, at = story.approved.get(visit.token, (None, 0.0))
            if amount != visit.amount or at > visit.began:
                yield f"{visit.token} was sent for {visit.amount} without that approval"


def ledger_agrees(evidence: Evidence) -> Iterator[str]:
    committed = {visit.token: visit.amount for visit in evidence.commits}
    for story, run in evidence.runs:
        entries = {effect["arguments"]["token"]: effect for effect in run["effects"]}
        for token, call in story.plan.calls.items():
            entry = entries.get(token)
            outcome = entry["outcome"] if entry else "absent"
            if outcome not in (("done", "unknown") if token in committed else ("failed", "unknown", "absent")):
                yield f"{token} is {outcome} in {run['id']}, and committed: {token in committed}"
            elif entry and committed.get(token) not in (None, entry["arguments"]["amount"]):
                yield f"{token} has another amount in {run['id']} than in the log"
            elif outcome == "unknown" and run["reason"] != "outcome_unknown":
                yield f"{token} is unknown, and {run['id']} does not say so"
            due = call.tool != "read" and not (call.tool.startswith("gated") and call.verdict == "reject")
            if due and not entry and run["status"] == "resolved":
                yield f"{run['id']} resolved without trying {token}"


def unknowns_have_a_cause(evidence: Evidence) -> Iterator[str]:
    """Every entry that was ever `unknown`: its own worker was killed or frozen between intent and outcome."""
    for story, run in evidence.runs:
        for effect in run["effects"]:
            mine = [event for event in story.events if event.get("effect_id") == effect["id"]]
            if not any(event.get("outcome") == "unknown" for event in mine):
                continue
            began = max(_at(event) for event in mine if event["type"] == "attempt")
            visits = [v for v in evidence.visits if v.token == effect["arguments"]["token"] and v.began >= began]
            ended = max([began, *(visit.ended or visit.began for visit in visits)]) + SLACK
            for fault in sorted(evidence.faults, key=lambda fault: fault.began):
                if fault.victim == "postgres" and fault.overlaps(began, ended):
                    ended = max(ended, fault.ended + SLACK)  # The outcome could not be recorded meanwhile.
            pids = {visit.pid for visit in visits}
            if not any(
                fault.kind.startswith(("kill_worker", "freeze_worker"))
                and fault.overlaps(began, ended)
                and (fault.pid in pids or not pids)
                for fault in evidence.faults
            ):
                yield f"{effect['arguments']['token']} of {run['id']} was unknown with no fault during the call"


def no_reply_asked_for_again(evidence: Evidence) -> Iterator[str]:
    for asked, in_hand in late_requests(evidence):
        if not in_hand:
            yield f"{asked.worker} asked for step {asked.step} of {asked.goal} after its reply was recorded"


def late_requests(evidence: Evidence) -> Iterator[tuple[Asked, bool]]:
    """Requests for a recorded reply, and whether the worker was frozen from before the record until it sent that."""
    recorded: dict[tuple[str, int], float] = defaultdict(lambda: float("inf"))
    for story in evidence.stories:
        recorded |= {(story.plan.goal, e["step"]): _at(e) for e in story.events if e["type"] == "model_reply"}
    for asked in evidence.asked:
        if asked.at > (at := recorded[asked.goal, asked.step]):
            freezes = (f for f in evidence.faults if f.kind.startswith("freeze") and f.victim == asked.worker)
            yield asked, any(f.began < at and f.began < asked.at < f.ended + SLACK for f in freezes)


CHECKS = (
    every_run_ends,
    no_effect_twice,
    gated_effects_were_approved,
    ledger_agrees,
    unknowns_have_a_cause,
    no_reply_asked_for_again,
)


def judge(evidence: Evidence) -> dict[str, list[str]]:
    return {check.__name__: list(check(evidence)) for check in CHECKS}


def _at(event: Json) -> float:
    return datetime.fromisoformat(event["at"]).timestamp()
