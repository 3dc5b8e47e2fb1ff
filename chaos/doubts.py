"""Which fault, if any, explains that a write became `unknown`."""

from collections.abc import Iterator
from dataclasses import dataclass

from chaos.evidence import Evidence, timestamp
from chaos.faults import Fault
from chaos.people import Story

SLACK = 3.0
"""Seconds that a busy worker may need between the ledger and the target, or to send a request after it thaws."""
HALF_OPEN_SECONDS = 30.0
"""How long after its connections to Postgres fell silent a worker may still be waiting on one."""


@dataclass(frozen=True)
class Doubt:
    """A ledger entry that was `unknown` at some time."""

    story: Story
    run_id: str
    token: str
    began: float
    """When its last attempt began."""
    ended: float
    """When that attempt's outcome could have been recorded."""
    pids: set[int]
    """The workers that sent it. Empty if it never arrived."""


def unexplained(evidence: Evidence) -> Iterator[Doubt]:
    for doubt in _doubts(evidence):
        call = doubt.story.plan.calls[doubt.token]
        if call.callback != "lost" and not any(_explains(fault, doubt) for fault in evidence.faults):
            yield doubt


def _doubts(evidence: Evidence) -> Iterator[Doubt]:
    for story, run in evidence.runs:
        for effect in run["effects"]:
            events = [event for event in story.events if event.get("effect_id") == effect["id"]]
            doubted = [timestamp(event["at"]) for event in events if event.get("outcome") == "unknown"]
            if not doubted:
                continue
            token = effect["arguments"]["token"]
            began = max(timestamp(event["at"]) for event in events if event["type"] == "attempt")
            visits = [visit for visit in evidence.visits if visit.token == token and visit.began >= began]
            if story.plan.times_asked(token) > 1:
                visits = [visit for visit in visits if visit.began <= doubted[0]]  # Later ones are the next entry's.
            ended = max([began, *(visit.ended or visit.began for visit in visits)]) + SLACK
            for fault in sorted(evidence.faults, key=lambda fault: fault.began):
                if fault.victim == "postgres" and fault.overlaps(began, ended):
                    ended = max(ended, fault.ended + SLACK)  # The outcome could not be recorded meanwhile.
            yield Doubt(story, run["id"], token, began, ended, {visit.pid for visit in visits})


def _explains(fault: Fault, doubt: Doubt) -> bool:
    """Whether the fault came between this write's intent and its outcome. Losing Temporal or the model never does."""
    if fault.server == "target":
        return fault.overlaps(doubt.began, doubt.ended)
    if doubt.pids and fault.pid not in doubt.pids:
        return False
    if fault.kind == "half_open_postgres":
        return fault.overlaps(doubt.began - HALF_OPEN_SECONDS, doubt.ended)
    if fault.kind.startswith(("kill_worker", "freeze_worker", "cut_postgres")):
        return fault.overlaps(doubt.began, doubt.ended)
    return False
