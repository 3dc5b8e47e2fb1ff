"""What an eval measured. A `Report` is also the JSON file, and the baseline of a later eval."""

import math
from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any

from pydantic import BaseModel, computed_field

from stead.core.budget import Money
from stead.evals.cases import Mode


class MadeCall(BaseModel):
    """A call that the model made."""

    agent: str
    step: int
    tool: str
    arguments: dict[str, Any]
    asked: bool
    error: str | None
    result: str


class Trial(BaseModel):
    """One run of one case."""

    failures: list[str] = []
    departure: str | None = None
    changes: list[str] = []
    notes: list[str] = []
    status: str | None = None
    reason: str | None = None
    output: Any = None
    calls: list[MadeCall] = []
    calls_expected: int = 0
    calls_right: int = 0
    steps: int = 0
    usd: Money = Decimal(0)
    judge_usd: Money = Decimal(0)
    seconds: float = 0

    @computed_field  # type: ignore[prop-decorator]
    @property
    def passed(self) -> bool:
        return not self.failures

    def add_turn(self, turn: "Trial", label: str) -> None:
        """Add how one run of the conversation went. The ending and the output are those of the latest."""
        self.failures += [label + failure for failure in turn.failures]
        self.departure = turn.departure and label + turn.departure
        self.changes = list(dict.fromkeys([*self.changes, *turn.changes]))
        self.notes = list(dict.fromkeys([*self.notes, *turn.notes]))
        for name in ("status", "reason", "output"):
            setattr(self, name, getattr(turn, name))
        for name in ("calls", "calls_expected", "calls_right", "steps", "usd", "judge_usd", "seconds"):
            setattr(self, name, getattr(self, name) + getattr(turn, name))


class Result(BaseModel):
    """All the trials of one case."""

    name: str
    where: str
    goal: str
    tags: list[str]
    trials: list[Trial]

    @property
    def passes(self) -> int:
        return sum(trial.passed for trial in self.trials)

    @property
    def passed(self) -> bool:
        return self.passes == len(self.trials)

    @property
    def failures(self) -> list[str]:
        return list(dict.fromkeys(failure for trial in self.trials for failure in trial.failures))


class Summary(BaseModel):
    cases: int
    trials: int
    success_rate: float
    tool_accuracy: float | None
    mean_steps: float
    escalation_rate: float
    usd_per_resolved: Money | None
    p95_seconds: float
    pass_k: dict[int, float]
    """For each k, the chance that k trials of a case all pass, averaged over the cases."""
    usd: Money
    judge_usd: Money

    @classmethod
    def of(cls, results: Sequence[Result]) -> "Summary":
        trials = [trial for result in results for trial in result.trials]
        expected = sum(trial.calls_expected for trial in trials)
        resolved = sum(trial.status == "resolved" for trial in trials)
        usd = sum((trial.usd for trial in trials), Decimal(0))
        tool_accuracy = None
        if expected:
            tool_accuracy = sum(trial.calls_right for trial in trials) / expected
        durations = sorted(trial.seconds for trial in trials)
        fewest_trials = min(len(result.trials) for result in results)
        return cls(
            cases=len(results),
            trials=len(trials),
            success_rate=sum(trial.passed for trial in trials) / len(trials),
            tool_accuracy=tool_accuracy,
            mean_steps=sum(trial.steps for trial in trials) / len(trials),
            escalation_rate=sum(trial.status == "escalated" for trial in trials) / len(trials),
            usd_per_resolved=round(usd / resolved, 8) if resolved else None,
            p95_seconds=durations[math.ceil(len(trials) * 95 / 100) - 1],
            pass_k={k: _pass_k(results, k) for k in range(1, fewest_trials + 1)},
            usd=usd,
            judge_usd=sum((trial.judge_usd for trial in trials), Decimal(0)),
        )


def _pass_k(results: Sequence[Result], k: int) -> float:
    chances = [math.comb(result.passes, k) / math.comb(len(result.trials), k) for result in results]
    return sum(chances) / len(results)


class Report(BaseModel):
    model: Mode
    started_at: datetime
    summary: Summary
    regressions: list[str] | None = None
    """None when there was no baseline."""
    cases: list[Result]

    @property
    def changes(self) -> list[str]:
        return list(dict.fromkeys(change for case in self.cases for trial in case.trials for change in trial.changes))

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(note for case in self.cases for trial in case.trials for note in trial.notes))

    @property
    def acceptable(self) -> bool:
        """Whether the eval passes. Against a baseline, a case that already failed there does not count."""
        if self.regressions is None:
            return all(case.passed for case in self.cases)
        return not self.regressions
