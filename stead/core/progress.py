"""Where a run stands between its activities, in parts that each have one owner.

It is stored as one flat JSON object, so no two parts may have a field of the same name, and no field may be renamed.
"""

from datetime import date, datetime
from typing import Any, Literal

from pydantic import BaseModel, Field, model_serializer, model_validator


class Opening(BaseModel):
    """What happens once, before the first model call. `engine/step/opening.py` owns it."""

    prompt: str | None = None
    """The hash of the frozen prompt. Until `frozen`, that of the conversation's previous run."""
    instructions_hash: str | None = None
    """Likewise, the hash of what the agent's `instructions` function wrote. None if they are a fixed text."""
    failed_instructions: int = 0
    listings: str | None = None
    """The hash of what servers listed for the run's own user. `engine/personal_tools.py` sets it."""
    frozen: bool = False
    screened: bool = False
    """The goal has passed the agent's input model and its `on_goal` hook."""
    failed_screenings: int = 0
    resumes: bool = False
    """The run resumes another, so it brings no message of its own."""


class TranscriptMarks(BaseModel):
    """Places in the conversation's transcript, as numbers of messages. A conversation's next run takes them over."""

    first_message: int = 0
    """Where the current segment starts. A compaction starts a new one."""
    next_message: int = 0
    thinking_from: int = 0
    """Earlier messages were signed under another prompt, so they are sent without their thinking."""
    files_from: int = 0
    """The API refused a file, so earlier messages are sent without their files."""
    refused_files: list[str] = Field(default_factory=list)
    """The fingerprints of single files that are left out for that reason."""
    measured_messages: int = 0
    measured_tokens: int = 0
    """The model's own count of the prompt up to `measured_messages`, or 0 if there is none."""

    def drop_earlier_thinking(self) -> None:
        self.thinking_from = self.next_message
        self.measured_tokens = 0

    def drop_earlier_files(self) -> None:
        self.files_from = self.next_message
        self.drop_earlier_thinking()  # Its signatures cover those files.


class Setbacks(BaseModel):
    """What has gone wrong with the model's calls in a row, one counter for each cause. `engine/step/` owns it."""

    failures: int = 0
    """Calls that gave no reply."""
    discards: int = 0
    """Replies that were cut off, or stopped for an unknown reason."""
    corrections: int = 0
    """Answers in a row that were empty, or did not fit the agent's `output`."""
    overflows: int = 0
    """Prompts that were too long."""
    unusable_summaries: int = 0
    must_compact: bool = False
    file_trials: list[list[str]] | None = None
    """While a refused file is looked for: the values of `refused_files` that have yet to be tried."""
    reply_tokens: int | None = None
    """A raised `max_tokens`, after a reply was cut off."""


class Fallback(BaseModel):
    """Which of its models the run is on. `engine/step/fallback.py` owns it."""

    model_index: int = 0
    """0 is the agent's own model, and the rest count into its `fallback`."""
    models_ruled_out: list[int] = Field(default_factory=list)
    """Those that no retry will help: the account is at its cap, or has no access."""
    failures_at_move: int = 0
    """How many of `Setbacks.failures` were other models'."""
    held_since: datetime | None = None
    """Since when the run has waited for its turn at this model's endpoint."""


class Spending(BaseModel):
    """The run against its caps. `engine/step/request_planning.py` and `runs/spending.py` own it."""

    reservation: str | None = None
    """The id of the model call whose worst case is reserved."""
    reserved_on: date | None = None
    waits: int = 0
    """How often the next call has been put off for other runs' reservations."""
    asks_for_time: bool = False
    seconds_told: float | None = None
    """The time budget at the latest recorded step. If it has been raised since, the workflow's clock is behind."""
    exhausted: str | None = None
    """The cap that has run out."""


class Answer(BaseModel):
    """A final answer that the user has not been given yet."""

    text: str
    output: Any
    stage: Literal["check", "critic", "filter"] = "check"


class Verification(BaseModel):
    """The checks on the final answer. `engine/step/verify.py` owns it."""

    answer: Answer | None = None
    failed_answers: int = 0
    unusable_verdicts: int = 0


class Repetition(BaseModel):
    """What the model has repeated. `engine/step/observe.py` and `engine/calls/repeats.py` own it."""

    warned: bool = False
    inspected_from: int = 0
    """Calls up to this step no longer count as repeats or failures, because a person has spoken since."""
    moved_on_at: datetime | None = None
    """When the run last made a `local` change or showed the model a person's message. A write after that is new."""
    held_repeat: str | None = None
    """The run's latest effect, when the model was last told that it had already made a write."""
    held_at: int = 0
    """The step at which it was first told so."""


class People(BaseModel):
    """Who has spoken to the run. `runs/` owns it."""

    speakers: list[str] = Field(default_factory=list)
    """The keys that have told this conversation what to do. Four eyes exclude them all."""
    untrusted_answers: list[str] = Field(default_factory=list)
    """The questions that an outsider answered, and the reviews on which the user commented."""
    stopped_by_reviewer: str | None = None
    """A run that a rejection ended, and that this one resumes. Every write then asks."""


class Hazards(BaseModel):
    """The tools that take workers down. `engine/user_code.py` owns it."""

    lost_workers: dict[str, list[str]] = Field(default_factory=dict)
    """For each tool, the workers that died or froze while it ran."""
    dangerous_tools: list[str] = Field(default_factory=list)
    """These are not called again in this run."""


class Plans(BaseModel):
    """`engine/plans/` owns it."""

    failed_plans: int = 0


class GatewayCall(BaseModel):
    """`runs/gateway_calls.py` sets it for a gateway's call, and the call's sub-agents take it over."""

    gateway_caller: str | None = None
    """Names the principal and the gateway."""


class Progress(BaseModel):
    step: int = 0
    """The latest step whose reply is recorded."""
    observed: int = 0
    """The latest step whose results are in the transcript."""
    review_id: str | None = None
    """A review that holds up the next step, or the wait for the run's concurrency key."""
    concurrency_key: str | None = None
    account: str | None = None
    """The model's own words for the handoff."""

    opening: Opening = Field(default_factory=Opening)
    transcript: TranscriptMarks = Field(default_factory=TranscriptMarks)
    setbacks: Setbacks = Field(default_factory=Setbacks)
    fallback: Fallback = Field(default_factory=Fallback)
    spending: Spending = Field(default_factory=Spending)
    verification: Verification = Field(default_factory=Verification)
    repetition: Repetition = Field(default_factory=Repetition)
    people: People = Field(default_factory=People)
    hazards: Hazards = Field(default_factory=Hazards)
    plans: Plans = Field(default_factory=Plans)
    gateway: GatewayCall = Field(default_factory=GatewayCall)

    @model_validator(mode="before")
    @classmethod
    def _split(cls, stored: Any) -> Any:
        """Give each part the whole flat object, from which it takes its own fields."""
        if not isinstance(stored, dict):
            return stored
        return dict.fromkeys(_PARTS, stored) | stored

    @model_serializer(mode="wrap")
    def _flatten(self, dump: Any) -> dict[str, Any]:
        flat: dict[str, Any] = dump(self)
        for part in _PARTS:
            flat.update(flat.pop(part))
        return flat

    def for_next_run(self) -> "Progress":
        """What the conversation's next run starts with. It starts on the agent's own model."""
        transcript = self.transcript.model_copy()
        if self.fallback.model_index:
            transcript.drop_earlier_thinking()
        return Progress(
            opening=Opening(prompt=self.opening.prompt, instructions_hash=self.opening.instructions_hash),
            transcript=transcript,
            people=People(speakers=self.people.speakers),
        )


_PARTS = [name for name, field in Progress.model_fields.items() if field.default_factory]
