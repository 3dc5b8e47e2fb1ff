"""What passes between workflows and activities, and so is kept in Temporal's history.

Only ids, counters and redacted previews belong here. Runs in flight hold these shapes, so a new field needs a default.
"""

from dataclasses import dataclass, field

AGENT_RUN = "AgentRun"
UNDO_RUN = "UndoRun"
JANITOR = "Janitor"
SCHEDULE_FIRING = "ScheduleFiring"
DECIDE = "decide"

# The activities' names. Histories hold them, so none may ever change.
CALL_MODEL = "call_model"
CALL_TOOL = "call_tool"
QUICK_READ = "quick_read"
READ_DECISION = "read_decision"
EXPIRE_REVIEW = "expire_review"
REMIND_REVIEW = "remind_review"
POLL_PENDING = "poll_pending"
END_RUN = "end_run"
UNDO_NEXT = "undo_next"
CONSOLIDATE = "consolidate"
SWEEP = "sweep"
FIRE_SCHEDULE = "fire_schedule"

READS_AT_ONCE = 20
QUICK_READ_SECONDS = 0.7
"""How long a read may run as a local activity. Meanwhile its workflow hears no signal and no cancel."""


@dataclass(kw_only=True)
class Watermarked:
    events: int = 0
    """How many events the run's record is known to hold. A record with fewer has been restored from a backup."""


@dataclass
class RunState(Watermarked):
    """All that a run's workflow starts with, or carries into its next history."""

    run_id: str
    step: int = 1
    seconds_used: float = 0.0
    seconds: float = 1800.0
    asks_for_time: bool = False
    steps_per_history: int = 50
    decisions: list[str] = field(default_factory=list)
    is_gateway_call: bool = False
    """It changes only what the web UI says."""


@dataclass
class End:
    status: str
    reason: str | None = None
    seconds: float = 0.0


@dataclass
class Wait:
    """Something that the run waits for, and the Unix time until which it waits."""

    review_id: str
    """The wait's id. Histories hold it under this name, whatever kind of wait it is."""
    kind: str
    summary: str
    until: float
    api_only: bool = False
    poll: float | None = None
    """For a pending call: how often to ask its tool whether it has finished."""
    poll_at: float | None = None
    """When to ask next. It is on record, so that a new history does not put it off."""
    remind_at: float | None = None
    """For a review: when its reminder is due, unless that has gone out."""

    @property
    def id(self) -> str:
        return self.review_id

    @property
    def is_review(self) -> bool:
        return self.id.startswith("rev_")


@dataclass
class StepRef(Watermarked):
    run_id: str
    step: int
    out_of_time: bool = False
    seconds_left: float | None = None
    seconds: float | None = None
    """The time budget that `seconds_left` is a part of. The record may hold a higher one by now."""


@dataclass
class CallRef(Watermarked):
    run_id: str
    step: int
    index: int
    seconds_left: float | None = None


@dataclass
class PlannedCall:
    index: int
    summary: str
    read: bool = False
    wait: Wait | None = None
    needs: list[int] = field(default_factory=list)
    """The calls whose results its arguments come from."""
    quick: bool = False
    """A read that is expected to finish well within `QUICK_READ_SECONDS`."""


@dataclass
class Turn(Watermarked):
    """The latest recorded step: what the model decided, or why it could not be asked."""

    step: int
    said: str = ""
    calls: list[PlannedCall] = field(default_factory=list)
    wait: Wait | None = None
    end: End | None = None
    stopped: bool = False
    usd: str = "0"
    seconds: float | None = None


@dataclass
class Child:
    run_id: str
    agent: str
    summary: str
    seconds: float
    seconds_used: float = 0.0
    """More than 0 when Temporal has lost the child's first workflow."""


@dataclass
class CallReport(Watermarked):
    result: str = ""
    wait: Wait | None = None
    stopped: bool = False
    child: Child | None = None
    in_background: bool = False
    """The calls after this one need not wait for its `wait`."""
    unfinished: float | None = None
    """From a local activity: a regular one has to go on with the call, after this many seconds."""


@dataclass
class ReviewRef(Watermarked):
    run_id: str
    review_id: str


@dataclass
class ReviewReport(Watermarked):
    status: str
    review_id: str | None = None
    refused: str | None = None
    stopped: bool = False
    poll: float | None = None
    """After a poll: the seconds until the next, if they have changed."""
    asks: Wait | None = None
    """After a poll: a review that has to be settled before the next."""


@dataclass
class RawDecision(Watermarked):
    """A `decide` signal's payload as JSON text, not yet trusted to be anything."""

    run_id: str
    payload: str


@dataclass
class StopRef(Watermarked):
    """A request to end a run. Without a reason, the one already recorded holds."""

    run_id: str
    reason: str | None = None


@dataclass
class ScheduleRef:
    agent: str
    name: str
    version: str
    """What Temporal's schedule was made from, so that a worker can tell when it is out of date."""


@dataclass
class Firing:
    """One firing of a schedule. Its times are Unix times, by Temporal's clock."""

    agent: str
    name: str
    due: float
    began: float
    """Later than `due` after an outage of Temporal."""
    taken: float
    """When a worker first took it."""
