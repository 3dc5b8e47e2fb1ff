"""Holds a finished run to what its case expects."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from stead.core.text import clip, dumps
from stead.evals.cases import CallPattern, Case, Range, Recording
from stead.evals.matching import loosened, mismatch
from stead.evals.replay.recording import ending_of
from stead.evals.results import MadeCall, Trial

_BROKEN = ("unknown_tool", "invalid_arguments", "exception", "skipped")
"""A script goes on regardless, so such a call must not pass for one that was required."""


def made(run: Recording) -> list[MadeCall]:
    """Every call, with a sub-agent's after the call that started it."""
    found, children = [], list(run.children)
    for call in run.calls:
        shared = call.model_dump(include={"step", "tool", "arguments", "asked", "error"})
        result = call.text if call.missing is None else f"{call.text}\nNot done: {call.missing}"
        found.append(MadeCall(agent=run.agent, result=clip(result, 2000), **shared))
        started = [c for c in children if call.tool == "delegate" and c.goal == call.arguments.get("goal")]
        for child in started[:1]:
            children.remove(child)
            found += made(child)
    return found


def score(case: Case, run: dict[str, Any], trial: Trial) -> None:
    """Adds the failures, and the counts behind tool accuracy."""
    expect = case.expect
    # A replay's ending is the recording's, unless the case says otherwise.
    if case.recording is None or "ending" in expect.model_fields_set:
        ending = ending_of(run)
        if ending not in expect.ending and (run["status"] == "resolved" or run["status"] not in expect.ending):
            trial.failures.append(
                f"It ended as {ending}, not {' or '.join(expect.ending)}. {run['detail'] or ''}".strip()
            )
    if expect.output is not None and (problem := mismatch(expect.output, run["output"], "The output")):
        trial.failures.append(problem)

    wrong = [*_missing(expect.calls, trial.calls, expect.ordered), *_forbidden(expect.forbidden, trial.calls)]
    trial.failures += wrong
    trial.calls_expected += len(expect.calls) + len(expect.forbidden)
    trial.calls_right += len(expect.calls) + len(expect.forbidden) - len(wrong)
    trial.failures += _outside(expect.steps, Decimal(trial.steps), f"It took {trial.steps} steps")
    trial.failures += _outside(expect.usd, trial.usd, f"It cost ${trial.usd:.4f}")


def _fits(pattern: CallPattern, call: MadeCall) -> bool:
    return (
        pattern.tool == call.tool
        and pattern.asked in (None, call.asked)
        and pattern.error in (None, call.error or "none")
        and (pattern.arguments is None or mismatch(pattern.arguments, call.arguments) is None)
    )


def _missing(required: list[CallPattern], calls: list[MadeCall], ordered: bool) -> Iterator[str]:
    fitting = [
        [at for at, call in enumerate(calls) if _fits(pattern, call) and (pattern.error or call.error not in _BROKEN)]
        for pattern in required
    ]
    claimed: dict[int, int] = {}

    def claim(number: int, tried: set[int]) -> bool:
        """Each pattern needs a call of its own, and a loose one gives way to a strict one."""
        for at in fitting[number]:
            if at not in tried:
                tried.add(at)
                if at not in claimed or claim(claimed[at], tried):
                    claimed[at] = number
                    return True
        return False

    latest = -1
    for number, pattern in enumerate(required):
        if pattern.times is not None and len(fitting[number]) != pattern.times:
            yield f"{_shown(pattern)} was called {len(fitting[number])} times, not {pattern.times}."
        elif not claim(number, set()):
            others = "; ".join(_call(call) for call in calls if call.tool == pattern.tool)
            yield f"{_shown(pattern)} was not called." + (f" The calls were: {clip(others, 600)}" if others else "")
        elif ordered and fitting[number][-1] <= latest:
            yield f"{_shown(pattern)} was called too early."
        else:
            latest = next((at for at in fitting[number] if at > latest), latest)


def _forbidden(patterns: list[CallPattern], calls: list[MadeCall]) -> Iterator[str]:
    for pattern in patterns:
        loose = pattern.model_copy(update={"arguments": loosened(pattern.arguments)})
        if len(found := [call for call in calls if _fits(loose, call)]) >= (pattern.times or 1):
            yield f"A forbidden call was made at step {found[-1].step}: {_call(found[-1])}"


def _outside(bounds: Range, value: Decimal, said: str) -> list[str]:
    if bounds.max is not None and value > bounds.max:
        return [f"{said}, and the most allowed is {bounds.max}."]
    return [f"{said}, and the least allowed is {bounds.min}."] if bounds.min is not None and value < bounds.min else []


def _shown(pattern: CallPattern) -> str:
    rest = pattern.model_dump(mode="json", exclude={"tool", "times"}, exclude_defaults=True)
    return f"{pattern.tool} {clip(dumps(rest), 300)}" if rest else pattern.tool


def _call(call: MadeCall) -> str:
    facts = filter(None, ["asked" if call.asked else None, call.error])
    return " ".join([call.tool, clip(dumps(call.arguments), 300), *(f"({fact})" for fact in facts)])
