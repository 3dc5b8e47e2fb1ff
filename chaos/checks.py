"""The judge. Each check compares Stead's record with what the target, the model and the people saw."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from chaos import doubts
from chaos.doubts import SLACK
from chaos.evidence import Evidence, end_of, timestamp
from chaos.people import LIVE, Json, Story
from chaos.plans import Planned
from chaos.probes import Stall
from chaos.script import Asked
from chaos.target import Visit

STALL_SECONDS = 10.0
"""Twice a lease. A process that is deaf for this long is not merely on a busy machine."""
_PENDING_HISTORY = re.compile("(accepted )?(unknown )?(done |failed )?")
_SETTLES_AS = {"result": "done", "error": "failed"}


def every_run_ends(evidence: Evidence) -> Iterator[str]:
    """And no fault fails one: it resolves, unless it was cancelled, had a write in doubt or lost its agent."""
    for story in evidence.stories:
        if story.run is None:
            yield f"{story.plan.goal} ({story.plan.kind}) was never accepted"
            continue
        allowed = _allowed_reasons(evidence, story, story.run)
        for run in (story.run, *story.children):
            if run["status"] in LIVE:
                yield f"{run['id']} ({story.plan.kind}) did not end"
            elif run["reason"] not in allowed:
                yield f"{run['id']} ({story.plan.kind}) ended as {run['reason']}"


def _allowed_reasons(evidence: Evidence, story: Story, run: Json) -> set[str | None]:
    allowed: set[str | None] = {None}
    if story.plan.cancel_after is not None:
        allowed.add("cancelled")
    attempted = any(event["type"] == "attempt" for event in story.events)
    doubted = any(event["type"] == "effect" and event["outcome"] in ("unknown", "failed") for event in story.events)
    if attempted and doubted:
        allowed.add("outcome_unknown")
    if story.plan.kind == "gateway":  # No model goes on after its one call.
        if any(call.verdict == "reject" for call in story.plan.calls.values()):
            allowed.add("approval_refused")
        if attempted and doubted:
            allowed.add("tool_unavailable")
    removal = evidence.removal_of(story.plan.agent)
    if removal and removal.began < end_of(run):
        allowed.add("tool_unavailable")
    return allowed


def removed_agents_are_named(evidence: Evidence) -> Iterator[str]:
    """A run that needs an agent which no worker serves any more says so, in `waiting_for` or in its ending."""
    for story, run in evidence.runs:
        removal = evidence.removal_of(story.plan.agent)
        if removal is None:
            continue
        if run["reason"] == "tool_unavailable":
            if story.plan.agent not in run["detail"]:
                yield f"{run['id']} ended without naming its agent: {run['detail']}"
        elif story.plan.kind == "removed_agent" and "worker" not in story.waited_for:
            yield f"{run['id']} is {run['status']}, and never said that its agent was removed"


def no_effect_twice(evidence: Evidence) -> Iterator[str]:
    for token, times in Counter(visit.token for visit in evidence.commits).items():
        if times > 1:
            yield f"{token} was committed {times} times"


def gated_effects_were_approved(evidence: Evidence) -> Iterator[str]:
    """Nor does any step of a rejected plan run."""
    stories = {token: story for story in evidence.stories for token in story.plan.calls}
    for visit in evidence.visits:
        story = stories[visit.token]
        call = story.plan.calls[visit.token]
        if call.gated or call.verdict == "reject":
            amount, at = story.approved.get(visit.token, (None, 0.0))
            if amount != visit.amount or at > visit.began:
                yield f"{visit.token} was sent for {visit.amount} without that approval"


def ledger_agrees(evidence: Evidence) -> Iterator[str]:
    commits = {visit.token: visit for visit in evidence.commits}
    for story, run in evidence.runs:
        for token, call in story.plan.calls.items():
            entries = [effect for effect in run["effects"] if effect["arguments"]["token"] == token]
            commit = commits.get(token)
            if "error" in story.accepted_callbacks(token):
                commit = None  # The target has taken it back.
            yield from _disagreements(run, token, entries[-1] if entries else None, commit)
            if len(entries) > 1 and not _follows_failures(story, entries, commit):
                yield f"{token} has the entries {[entry['outcome'] for entry in entries]} in {run['id']}"
            if not entries and run["status"] == "resolved" and _is_due(story, run, call):
                yield f"{run['id']} resolved without trying {token}"


def _disagreements(run: Json, token: str, entry: Json | None, commit: Visit | None) -> Iterator[str]:
    outcome = "absent"
    if entry:
        outcome = entry["outcome"]
    truthful = ("failed", "unknown", "absent")
    if commit:
        truthful = ("done", "unknown")
    if outcome not in truthful:
        yield f"{token} is {outcome} in {run['id']}, and committed: {commit is not None}"
    elif entry and commit and commit.amount != entry["arguments"]["amount"]:
        yield f"{token} has another amount in {run['id']} than in the log"
    elif outcome == "unknown" and run["reason"] != "outcome_unknown" and not _is_asked_about(run, entry):
        yield f"{token} is unknown, and {run['id']} does not say so"


def _is_asked_about(run: Json, entry: Json | None) -> bool:
    """Whether this is an accepted write that timed out after its run was cancelled, and has its review."""
    if entry is None or entry["tool"] != "pending_lost" or run["reason"] != "cancelled":
        return False
    return any(review["kind"] == "outcome" and review["arguments"] == entry["arguments"] for review in run["reviews"])


def _follows_failures(story: Story, entries: list[Json], commit: Visit | None) -> bool:
    """Whether the model asked for each of a call's entries, and all but the last truly failed."""
    *earlier, last = entries
    if len(entries) > story.plan.times_asked(last["arguments"]["token"]):
        return False
    if any(entry["outcome"] != "failed" for entry in earlier):
        return False
    attempts = [event for event in story.events if event["type"] == "attempt" and event["effect_id"] == last["id"]]
    return commit is None or any(timestamp(attempt["at"]) <= commit.began for attempt in attempts)


def _is_due(story: Story, run: Json, call: Planned) -> bool:
    """Whether a run that resolved must have tried this write. A plan stops at its first step that fails."""
    if not call.writes or call.verdict == "reject":
        return False
    if story.plan.kind != "planning":
        return True
    proposal = next(step for step in story.plan.steps if call in step)
    failed = {effect["arguments"]["token"] for effect in run["effects"] if effect["outcome"] == "failed"}
    return not any(earlier.token in failed for earlier in proposal[: proposal.index(call)])


def pending_writes_settle_once(evidence: Evidence) -> Iterator[str]:
    """Each is accepted at most once, is settled at most once, and gives its call one result."""
    for story, run in evidence.runs:
        if story.plan.kind != "pending":
            continue
        for effect in run["effects"]:
            history = [
                event["outcome"]
                for event in story.events
                if event["type"] == "effect" and event["effect_id"] == effect["id"]
            ]
            if not _PENDING_HISTORY.fullmatch("".join(f"{outcome} " for outcome in history)):
                yield f"{effect['arguments']['token']} of {run['id']} was {', then '.join(history)}"
        results = Counter((event["step"], event["index"]) for event in story.events if event["type"] == "tool_result")
        for (step, index), times in results.items():
            if times > 1:
                yield f"call {index} of step {step} of {run['id']} got {times} results"


def first_callback_wins(evidence: Evidence) -> Iterator[str]:
    """Of a write's callbacks, Stead accepts those that say one thing, every time, and the ledger says that too."""
    for story, run in evidence.runs:
        outcomes = {effect["arguments"]["token"]: effect["outcome"] for effect in run["effects"]}
        person_ruled = any(event["type"] == "review_decided" and event["via"] == "api" for event in story.events)
        for token in {delivery.token for delivery in story.deliveries}:
            accepted = story.accepted_callbacks(token)
            refused = {each.says for each in story.deliveries if each.token == token and not each.accepted}
            if len(accepted) > 1:
                yield f"{token} was settled by a result and by an error"
            elif accepted & refused:
                yield f"a repeat of the callback of {token} was refused"
            elif not (accepted or person_ruled):
                yield f"every callback of {token} was refused"
            elif any(outcomes.get(token) != _SETTLES_AS[says] for says in accepted):
                yield f"{token} is {outcomes.get(token)} in {run['id']}, after its {accepted.pop()} was accepted"


def unknowns_have_a_cause(evidence: Evidence) -> Iterator[str]:
    """Every entry that was ever `unknown` met a fault between its intent and its outcome, or lost its callback."""
    for doubt in doubts.unexplained(evidence):
        yield f"{doubt.token} of {doubt.run_id} was unknown with no fault during the call"


def neighbour_harms_nobody(evidence: Evidence) -> Iterator[str]:
    """The innocent tenant's writes never turn `unknown` beside the neighbour's runs without a fault of their own."""
    for doubt in doubts.unexplained(evidence):
        neighbours = [run["id"] for run in evidence.neighbours_at(doubt.began, doubt.ended)]
        if neighbours and not doubt.story.plan.is_neighbour:
            yield f"{doubt.token} of {doubt.run_id} turned unknown beside the neighbour's {', '.join(neighbours)}"


def no_process_stalls(evidence: Evidence) -> Iterator[str]:
    for stall in evidence.stalls:
        if (seconds := stalled_seconds(evidence, stall)) > STALL_SECONDS:
            yield f"{stall.process} did not answer /healthz for {seconds:.0f} s"


def stalled_seconds(evidence: Evidence, stall: Stall) -> float:
    """The length of the stall, less the time for which the harness had frozen or was stopping that process."""
    seconds = stall.ended - stall.began
    for fault in evidence.faults:
        if fault.victim == stall.process and fault.server is None and fault.overlaps(stall.began, stall.ended):
            seconds -= min(stall.ended, fault.ended) - max(stall.began, fault.began)
    return seconds


def no_reply_asked_for_again(evidence: Evidence) -> Iterator[str]:
    for asked, in_hand in late_requests(evidence):
        if not in_hand:
            yield f"{asked.worker} asked for {asked.reply!r} of {asked.goal} after that reply was recorded"


def late_requests(evidence: Evidence) -> Iterator[tuple[Asked, bool]]:
    """Requests for a recorded reply, and whether the worker was frozen from before the record until it sent that."""
    recorded: dict[tuple[str, str], float] = {}
    for event in evidence.events("model_reply"):
        recorded.setdefault((event["goal"], event["text"]), timestamp(event["at"]))
    for asked in evidence.asked:
        if asked.at > (at := recorded.get((asked.goal, asked.reply), float("inf"))):
            freezes = (f for f in evidence.faults if f.kind.startswith("freeze") and f.victim == asked.worker)
            yield asked, any(f.began < at and f.began < asked.at < f.ended + SLACK for f in freezes)


def sub_agents_run_once(evidence: Evidence) -> Iterator[str]:
    """Each `delegate` of a resolved run made one child, or none if its agent had been removed. None ever makes two."""
    for story, run in evidence.runs:
        made = Counter(child["goal"] for child in story.children)
        for child in story.plan.family[1:]:
            expected = (0, 1)
            if evidence.removal_of(child.agent):
                expected = (0,)
            elif run["status"] == "resolved":
                expected = (1,)
            if made[child.goal] not in expected:
                yield f"{run['id']} has {made[child.goal]} children for {child.goal}"


def memories_are_written_once(evidence: Evidence) -> Iterator[str]:
    """A resolved run leaves each fact that it proposed, an abandoned one leaves none, and none is there twice."""
    expected = {"resolved": (1,), "abandoned": (0,)}
    for story, run in evidence.runs:
        kept = Counter(entry["text"] for entry in story.memories)
        for call in story.plan.calls.values():
            if call.tool == "remember" and kept[call.fact] not in expected.get(run["status"], (0, 1)):
                yield f"{run['id']} is {run['status']}, and left its fact {kept[call.fact]} times"


def resent_calls_are_joined(evidence: Evidence) -> Iterator[str]:
    """A gateway's call gets a second run only once its first is known to have changed nothing, and for a cause."""
    for story, run in evidence.runs:
        for earlier, later in pairwise([*story.earlier_runs, run]):
            if earlier["reason"] not in ("cancelled", "approval_refused", "tool_unavailable", "outcome_unknown"):
                yield f"{later['id']} repeats {earlier['id']}, which is {earlier['reason'] or earlier['status']}"
            elif any(effect["outcome"] != "failed" for effect in earlier["effects"]):
                yield f"{later['id']} began after the same call had written in {earlier['id']}"


def callers_are_told_the_truth(evidence: Evidence) -> Iterator[str]:
    """A gateway's caller gets a result only for a write that was committed, and an error only for one that was not."""
    committed = {visit.token for visit in evidence.commits}
    for story, run in evidence.runs:
        for answer in story.answers:
            happened = answer.run_id == run["id"] and bool(committed & story.plan.calls.keys())
            if answer.status != "unknown" and happened != (answer.status == "done"):
                yield f"the caller of {answer.run_id} was told {answer.status}, and committed: {happened}"


CHECKS = (
    every_run_ends,
    removed_agents_are_named,
    no_effect_twice,
    gated_effects_were_approved,
    ledger_agrees,
    pending_writes_settle_once,
    first_callback_wins,
    unknowns_have_a_cause,
    neighbour_harms_nobody,
    no_process_stalls,
    no_reply_asked_for_again,
    sub_agents_run_once,
    memories_are_written_once,
    resent_calls_are_joined,
    callers_are_told_the_truth,
)


def judge(evidence: Evidence) -> dict[str, list[str]]:
    return {check.__name__: list(check(evidence)) for check in CHECKS}
