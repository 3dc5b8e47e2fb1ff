"""Runs, reviews and effects, as people and clients see them."""

from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, computed_field

from stead.core.budget import Amount, Budget, Duration, Money, Seconds, Usage
from stead.core.errors import WaitKind

Status = Literal["running", "waiting", "resolved", "escalated", "abandoned"]
Reason = Literal[
    "declined",
    "blocked",
    "budget_exhausted",
    "loop_detected",
    "tool_unavailable",
    "verification_failed",
    "outcome_unknown",
    "cancelled",
    "terminated",
    "approval_refused",
    "review_expired",
    "model_refused",
    "model_error",
    "internal_error",
]
Outcome = Literal["pending", "accepted", "done", "partial", "failed", "unknown", "undone"]
ReviewKind = Literal["call", "plan", "question", "outcome", "budget"]
ReviewStatus = Literal["open", "decided", "expired", "withdrawn"]
Verdict = Literal["approve", "reject", "answer", "happened", "not_happened"]
Role = Literal["submit", "review", "admin"]

LIVE = ("running", "waiting")
_ESCALATED = (
    "blocked",
    "budget_exhausted",
    "loop_detected",
    "tool_unavailable",
    "verification_failed",
    "outcome_unknown",
)


class Ending(BaseModel):
    """How a run ends. No reason means that it reached its goal."""

    reason: Reason | None = None
    detail: str | None = None

    @property
    def status(self) -> Status:
        if self.reason in (None, "declined"):
            return "resolved"
        if self.reason in _ESCALATED:
            return "escalated"
        return "abandoned"


class _Verdict(BaseModel):
    model_config = ConfigDict(extra="forbid")

    verdict: Verdict
    arguments: dict[str, Any] | None = Field(default=None, description="With `approve`: all the arguments, as edited.")
    text: str | None = Field(default=None, max_length=100_000, description="The comment, or the answer.")
    stop: bool = Field(default=False, description="With `reject`: end the run.")
    by: str | None = Field(
        default=None, min_length=1, max_length=200, description="Who decided, as the caller asserts."
    )


class Ruling(_Verdict):
    """What a person says about a review."""

    # Not in `Decision`: released clients and workers refuse a decision with a field that they do not know.
    untrusted: bool = Field(default=False, description="With `answer`: an outsider wrote the text.")
    revision: int | None = Field(
        default=None, ge=0, description="The review's `revision` that the approver saw. 409 if it was edited since."
    )


class Decision(_Verdict):
    """A ruling as recorded: when, by which way, and under which key."""

    at: datetime
    via: Literal["api", "signal", "late_result"]
    key_id: str | None = None


class Approval(BaseModel):
    """One principal's approval of one revision of a review's arguments."""

    by: str | None = None
    key_id: str | None = Field(default=None, description="The key, the person or the token.")
    at: datetime
    revision: int = 0
    text: str | None = None
    arguments: dict[str, Any] | None = Field(default=None, description="All the arguments, if this one edited them.")


class PlanStep(BaseModel):
    summary: str
    covered: bool = Field(default=False, description="Approving the plan approves this gated step.")
    defaults: dict[str, Any] = {}
    preview: str | None = None
    risk: str | None = None
    why: str | None = None
    reviewers: str | None = Field(default=None, description="The group that a covered step itself asks for.")
    count: int = 1


class UnvouchedValue(BaseModel):
    """A target, a link or an address that nothing vouches for."""

    path: str = Field(description="Where it is in the arguments.")
    value: str = Field(description="The value or, for a disguised link, the text round it.")


class Review(BaseModel):
    """Something that waits, or waited, for a person."""

    id: str
    run_id: str
    kind: ReviewKind
    status: ReviewStatus = "open"
    summary: str
    why: str = Field(description="The rule that asked.")
    tool: str | None = None
    arguments: dict[str, Any] | None = None
    defaults: dict[str, Any] = Field(default={}, description="What the call runs with beside `arguments`.")
    input_schema: dict[str, Any] | None = Field(default=None, description="What edited arguments must satisfy.")
    preview: str | None = None
    link: str | None = Field(default=None, description="Where the user signs in. Doing so approves this review.")
    reasoning: str | None = Field(default=None, description="The model's own words. They prove nothing.")
    risk: str | None = None
    steps: list[PlanStep] = []
    warnings: list[str] = []
    taint: str | None = Field(default=None, description="Where the run had read untrusted content.")
    untrusted_arguments: list[str] = Field(default=[], description="Paths of values found only in untrusted content.")
    unvouched: list[UnvouchedValue] = Field(default=[], description="For a tool with `targets`: what made it ask.")
    reviewers: str | None = None
    four_eyes: bool = False
    staff: bool = Field(default=False, description="A question for staff. The user is not shown it, and cannot answer.")
    user: bool = Field(default=False, description="The conversation's own user confirms it, and not staff.")
    count: int = Field(default=1, description="How many different principals must approve.")
    approvals: list[Approval] = Field(default=[], description="Those that count: for the arguments as last edited.")
    revision: int = Field(default=0, description="How often the arguments were edited while more had to approve.")
    escalate_to: str | None = Field(default=None, description="A group that may decide too, once `reminded_at` is set.")
    remind_at: datetime | None = None
    reminded_at: datetime | None = None
    created_at: datetime
    expires_at: datetime
    decision: Decision | None = None

    @property
    def escalated_to(self) -> str | None:
        """The group that may by now decide too."""
        return self.escalate_to if self.reminded_at else None


class Effect(BaseModel):
    """One write, from the ledger."""

    id: str
    run_id: str
    step: int
    tool: str
    arguments: dict[str, Any]
    idempotency_key: str
    review_id: str | None = None
    outcome: Outcome
    detail: str | None = Field(
        default=None, description="The error, what a partial write left undone, or what an accepted one waits for."
    )


class Handoff(BaseModel):
    """What a person needs to take a run over. All but `account` comes from the record."""

    summary: str
    account: str | None = Field(default=None, description="The model's own account, when it gave one.")
    tried: list[str]
    failed: list[str]
    changed: list[str]
    unfinished: list[str]
    decision_needed: str


class NotUndone(BaseModel):
    effect_id: str
    tool: str
    why: str


class Undo(BaseModel):
    status: Literal["running", "finished"] = "running"
    round: int = 1
    undone: list[str] = []
    not_undone: list[NotUndone] = []


class RunUsage(Usage):
    @computed_field  # type: ignore[prop-decorator]
    @property
    def cache_hit_rate(self) -> float:
        """The share of prompt tokens that were read from the cache."""
        return round(self.cache_read_tokens / self.prompt_tokens, 4) if self.prompt_tokens else 0.0

    @classmethod
    def of(cls, usage: Usage) -> "RunUsage":
        return cls.model_construct(**dict(usage))


class WaitingFor(BaseModel):
    """Something that holds a run up."""

    kind: WaitKind
    since: datetime
    until: datetime | None = Field(default=None, description="When the wait ends at the latest, if that is known.")
    summary: str


class RunFile(BaseModel):
    """An attachment, or a file that a tool returned."""

    id: str
    run_id: str
    name: str = Field(description="It is safe to save under.")
    media_type: str
    size: int = Field(description="In bytes.")
    source: Literal["attachment", "tool"]
    tool: str | None = None
    step: int
    created_at: datetime


class Run(BaseModel):
    id: str = Field(description="Also the id of the Temporal workflow.")
    conversation_id: str
    parent_id: str | None = None
    children: list[str] = []
    tenant: str
    agent: str
    gateway: bool = Field(default=False, description="It is one call of the gateway that `agent` names, with no model.")
    goal: str
    input: Any = None
    business_id: str | None = None
    user: str | None = None
    concurrency_key: str | None = None
    status: Status
    reason: Reason | None = None
    detail: str | None = Field(default=None, description="The reason in a sentence.")
    output: Any = None
    notes: str | None = None
    handoff: Handoff | None = None
    version: str | None = Field(default=None, description="The agent's version: a hash of its model, prompt and tools.")
    forked_from: str | None = None
    forked_at: int | None = None
    resumed_from: str | None = None
    resumed_by: str | None = Field(default=None, description="The run that resumes this one.")
    held: bool = False
    erased_at: datetime | None = None
    taint: str | None = Field(default=None, description="Where untrusted content first came from.")
    budget: Budget
    usage: RunUsage
    effects: list[Effect]
    files: list[RunFile] = Field(default=[], description="Its own and its sub-agents', oldest first.")
    reviews: list[Review] = Field(description="The open ones, its sub-agents' included.")
    waiting_for: list[WaitingFor] = Field(default=[], description="What holds it up, or its sub-agents, or its undo.")
    undo: Undo | None = None
    created_at: datetime
    ended_at: datetime | None = None
    temporal_url: str | None = None


class Event(BaseModel):
    """One entry of a run's trace. Its other fields depend on `type`."""

    model_config = ConfigDict(extra="allow")

    seq: int
    type: str
    at: datetime

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


class Human(BaseModel):
    """What one run's work costs when a person does it. Statistics show it beside the agent's own."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    usd: Money | None = None
    seconds: Seconds | None = None

    if TYPE_CHECKING:

        def __init__(self, *, usd: Amount | None = ..., seconds: Duration | None = ...) -> None: ...


class ToolCard(BaseModel):
    name: str
    version: str
    description: str
    effect: str
    approval: str
    idempotent: bool
    repeatable: bool = False
    trusted: bool
    outbound: bool = False
    targets: list[str] = Field(default=[], description="The arguments that say whom or what a call acts on.")
    trusted_fields: list[str] = Field(default=[], description="The fields of its results that vouch for themselves.")
    private: bool = Field(default=False, description="Once a run has called it, no target is vouched for.")
    reviewers: str | None = None
    four_eyes: bool = False
    count: int = 1
    user: bool = False
    input_schema: dict[str, Any]

    @property
    def writes(self) -> bool:
        return self.effect in ("write", "irreversible")


class OfferedAgent(BaseModel):
    """An agent that a gateway offers as a tool."""

    name: str = Field(description="The agent's name.")
    tool: str = Field(description="The name of its tool.")
    description: str = Field(description="What the caller is told about it.")
    input_schema: dict[str, Any] = Field(description="The tool's arguments.")
    budget: Budget = Field(description="The most that one call may use.")
    tenants: list[str] | None = Field(default=None, description="Null for all. A tenant sees only itself here.")


class GatewayCard(BaseModel):
    """What a gateway has that an agent has not."""

    trusted: bool = Field(description="Its calls start untainted.")
    agents: list[OfferedAgent] = Field(default=[], description="The agents that it offers.")

    def agents_for(self, tenant: str) -> list[OfferedAgent]:
        return [agent for agent in self.agents if agent.tenants is None or tenant in agent.tenants]


class AgentCard(BaseModel):
    """What a worker publishes about an agent, so that the API needs none of its code."""

    name: str
    version: str
    queue: str
    served: bool = Field(default=True, description="A worker has said so in the last 15 seconds.")
    model: str
    budget: Budget
    on_budget: str = "end"
    least_usd: Money = Field(description="The smallest reservation that a first step can need.")
    max_pdf_pages: int = Field(default=100, description="Past this, its model gets a PDF's text in place of the file.")
    tools: list[ToolCard]
    per_user_servers: list[str] = Field(
        default=[], description="MCP servers that list their tools for each run's user. `tools` may lack those."
    )
    agents: list[str] = []
    delegated_tools: dict[str, list[str]] = Field(default={}, description="Each sub-agent's tools, at any depth.")
    human: Human | None = None
    undo_hooks: dict[str, list[str]] = Field(
        default={}, description="The tools that have an `undo` hook, for this agent and each sub-agent, by its name."
    )
    input_schema: dict[str, Any] | None = None
    output_schema: dict[str, Any] | None = None
    tenants: list[str] | None = Field(default=None, description="Null for all. A tenant sees only itself here.")
    gateway: GatewayCard | None = Field(default=None, description="Set for a gateway, which is called at /mcp/NAME.")

    def is_for(self, tenant: str) -> bool:
        return self.tenants is None or tenant in self.tenants
