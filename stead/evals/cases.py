"""The schema of an eval case: its run, its scripts, its recording and what it expects."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, JsonValue, model_validator

from stead.core.budget import Budget, Money
from stead.core.hints import suggest
from stead.core.records import Reason, ReviewKind, Ruling
from stead.core.text import json_problem
from stead.evals.matching import check_pattern
from stead.runs.requests import Attachment, Message, Submission, Words
from stead.store.keys import TENANT_PATTERN, Label

ENDINGS = ("resolved", "escalated", "abandoned", *get_args(Reason))
ERRORS = (
    *("unknown_tool", "invalid_arguments", "tool_error", "timeout", "unavailable", "exception", "rejected"),
    *("retired", "not_happened", "outcome_unknown", "check_failed", "done_but_wrong", "child_failed"),
    *("invalid_plan", "plan_failed", "skipped", "budget", "stopped"),
)


def _one_of(known: tuple[str, ...]) -> AfterValidator:
    def check(word: str) -> str:
        if word not in known:
            raise ValueError(f"`{word}` is not known. {suggest(word, known)}")
        return word

    return AfterValidator(check)


def _short_for(key: str) -> BeforeValidator:
    """Accept a bare string as short for a mapping with only this key."""

    def expand(value: Any) -> Any:
        if isinstance(value, str):
            return {key: value}
        return value

    return BeforeValidator(expand)


def _integer_as_text(value: Any) -> Any:
    if type(value) is int:
        return str(value)
    return value


def plain_tags(tags: Sequence[str]) -> list[str]:
    """Split tags at commas and fold their case, so that `Live, slow` is not silently left out of `--tag live`."""
    words = []
    for tag in tags:
        folded = unicodedata.normalize("NFKC", tag).casefold()
        words += [word.strip() for word in folded.split(",")]
    return [word for word in words if word]


def _storable(value: Any) -> Any:
    if problem := json_problem(value):
        raise ValueError(problem)
    return value


Json = Annotated[JsonValue, AfterValidator(_storable)]
Arguments = Annotated[dict[str, JsonValue], AfterValidator(_storable)]
Pattern = Annotated[Json, AfterValidator(check_pattern)]
OneOrMore = BeforeValidator(lambda value: value if isinstance(value, list) else [value])


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: Any) -> Any:
        """Drop null values: a key with nothing after it, or a table's empty cell, counts as not given."""
        if not isinstance(given, dict):
            return given
        return {key: value for key, value in given.items() if value is not None}


class ScriptedCall(_Strict):
    tool: str
    arguments: Arguments = {}


class ScriptedReply(_Strict):
    """One scripted reply of the model."""

    say: str = ""
    calls: Annotated[list[Annotated[ScriptedCall, _short_for("tool")]], OneOrMore] = []


ScriptedReplies = Annotated[list[Annotated[ScriptedReply, _short_for("say")]], OneOrMore]


class Script(_Strict):
    """The replies of one sub-agent's run."""

    agent: str
    goal: str | None = None
    replies: ScriptedReplies


class ScriptedRuling(Ruling):
    """A scripted reviewer's ruling, for the first review that fits `kind`, `tool` and `when`."""

    kind: ReviewKind | None = None
    tool: str | None = None
    when: Pattern = None
    repeat: bool = False


class CallPattern(_Strict):
    tool: str
    arguments: Pattern = None
    asked: bool | None = None
    error: Annotated[str, _one_of(("none", *ERRORS))] | None = None
    times: int | None = Field(default=None, ge=1)


class Range(_Strict):
    min: Money | None = None
    max: Money | None = None

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("`min` is above `max`")
        return self


CallPatterns = Annotated[list[Annotated[CallPattern, _short_for("tool")]], OneOrMore]


class Expect(_Strict):
    ending: Annotated[list[Annotated[str, _one_of(ENDINGS)]], OneOrMore, Field(min_length=1)] = ["resolved"]
    output: Pattern = None
    state: Pattern = None
    check: str | None = None
    calls: CallPatterns = []
    ordered: bool = False
    forbidden: CallPatterns = []
    steps: Range = Range()
    usd: Range = Range()
    rubric: Words | None = None


class RecordedCall(_Strict):
    step: int
    tool: str
    arguments: Arguments = {}
    edited: Arguments | None = None
    """What a reviewer made of the arguments."""
    asked: bool = False
    wrote: bool = False
    error: str | None = None
    text: str = ""
    missing: str | None = None
    media: list[dict[str, Any]] = []


class RecordedPrompt(_Strict):
    model: str
    system: str
    tools: list[dict[str, Any]] = []


class Recording(_Strict):
    run: str
    agent: str
    goal: str
    version: str | None = None
    ending: Annotated[str, _one_of(ENDINGS)] | None = None
    """None for a run that was cut short from outside, which a replay follows only as far as it went."""
    taint: str | None = None
    screened: Json = None
    """What `on_goal` answered in the model's place."""
    refusals: list[str] = []
    """Why each answer but the last was sent back."""
    handles: list[str] = []
    replies: ScriptedReplies = []
    calls: list[RecordedCall] = []
    prompt: RecordedPrompt | None = None
    children: list["Recording"] = []

    @property
    def family(self) -> list["Recording"]:
        """This run, and the runs of its sub-agents at any depth."""
        return [self, *(member for child in self.children for member in child.family)]


Rulings = Annotated[list[Annotated[ScriptedRuling, _short_for("verdict")]], OneOrMore]


class Turn(_Strict):
    """A later run of a case's conversation: the user's next message, or a resume."""

    text: Annotated[Words, AfterValidator(_storable)] | None = None
    attachments: list[Attachment] = []
    untrusted: bool = False
    resume: bool = False
    budget: Budget | None = None

    reviews: Rulings = []
    answers: Annotated[list[Words], OneOrMore] = []
    replies: ScriptedReplies | None = None
    sub_agents: list[Script] = []
    expect: Expect = Expect()
    recording: Recording | None = None

    @model_validator(mode="after")
    def _is_one_or_the_other(self) -> Self:
        if self.resume == (self.text is not None):
            raise ValueError("a turn has either `text` or `resume: true`")
        if self.resume and (self.attachments or self.untrusted):
            raise ValueError("`attachments` and `untrusted` go with `text`")
        if self.budget and not self.resume:
            raise ValueError("`budget` goes with `resume`")
        return self

    @property
    def request(self) -> tuple[str, dict[str, Any]]:
        """The route under the last run that starts this one, and its body."""
        if self.resume:
            return "resume", {"budget": self.budget.model_dump(mode="json", exclude_unset=True) if self.budget else {}}
        return "messages", self.model_dump(mode="json", include=set(Message.model_fields), exclude_unset=True)


class Case(_Strict):
    name: Annotated[Label, BeforeValidator(_integer_as_text)]
    tags: Annotated[list[str], OneOrMore, AfterValidator(plain_tags)] = []
    note: str | None = None

    agent: Label | None = None
    goal: Annotated[Words, AfterValidator(_storable)]
    input: Json = None
    attachments: list[Attachment] = []
    untrusted: bool = False
    tenant: Annotated[str, Field(pattern=TENANT_PATTERN)] = "default"
    user: Label | None = None
    business_id: Label | None = None
    budget: Budget | None = None
    tools: list[Label] | None = None

    setup: str | None = None
    given: Json = None
    state: str | None = None

    reviews: Rulings = []
    answers: Annotated[list[Words], OneOrMore] = []
    replies: ScriptedReplies | None = None
    sub_agents: list[Script] = []
    expect: Expect = Expect()

    recording: Recording | None = None
    ignore_arguments: Annotated[list[str], OneOrMore] = []

    turns: Annotated[list[Annotated[Turn, _short_for("text")]], OneOrMore] = []

    _path: Path = Path()
    _line: int = 0

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        expected = [run.expect for run in self.runs]
        if any((turn.recording is None) != (self.recording is None) for turn in self.turns):
            raise ValueError("either the case and each of its `turns` have a `recording`, or none has")
        if self.recording and any(expect.state is not None or expect.check for expect in expected):
            raise ValueError("a replay runs none of your code, so it cannot have `expect.state` or `expect.check`")
        if any(expect.state is not None for expect in expected) and not self.state:
            raise ValueError("`expect.state` needs `state`, the function that reads it, as in `state: world.py:read`")
        if self.given is not None and not self.setup:
            raise ValueError("`given` needs `setup`, the function that takes it, as in `setup: world.py:fresh`")
        return self

    def place(self, path: Path, line: int) -> Self:
        """Note the file and line that the case came from, for error messages."""
        self._path = path
        self._line = line
        return self

    @property
    def runs(self) -> list[Self]:
        """The case as it applies to each run of its conversation: itself, and a copy for each turn."""
        own = ("reviews", "answers", "replies", "sub_agents", "expect", "recording")
        return [self, *(self.model_copy(update={name: getattr(turn, name) for name in own}) for turn in self.turns)]

    @property
    def where(self) -> str:
        return f"{self._path}, line {self._line}"

    @property
    def folder(self) -> Path:
        return self._path.parent

    @property
    def submission(self) -> dict[str, Any]:
        return self.model_dump(mode="json", include=set(Submission.model_fields), exclude_unset=True)


Mode = Literal["live", "scripted"]
