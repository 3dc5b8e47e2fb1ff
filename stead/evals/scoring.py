"""Checks a finished run against what its case expects."""

from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from stead.core import tool_names
from stead.core.text import clip, dumps
from stead.evals.cases import CallPattern, Case, Range, Recording
from stead.evals.matching import loosened, mismatch
from stead.evals.replay.recording import ending_of
from stead.evals.results import MadeCall, Trial

_BROKEN = ("unknown_tool", "invalid_arguments", "exception", "skipped")
"""Errors after which a call does not count as a required one. A script goes on regardless, and would hide them."""


def made_calls(run: Recording) -> list[MadeCall]:
    """Every call, with a sub-agent's after the call that started it."""
    found = []
    children = list(run.children)
    for call in run.calls:
        shared = call.model_dump(include={"step", "tool", "arguments", "asked", "error"})
        result = call.text
        if call.missing is not None:
            result += f"\nNot done: {call.missing}"
        found.append(MadeCall(agent=run.agent, result=clip(result, 2000), **shared))
        if call.tool != tool_names.DELEGATE:
            continue
        for child in children:
            if child.goal == call.arguments.get("goal"):
                children.remove(child)
                found += made_calls(child)
                break
    return found


def score(case: Case, run: dict[str, Any], trial: Trial) -> None:
    """Add to the trial its failures, and the counts behind tool accuracy."""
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


def _fitting_positions(pattern: CallPattern, calls: list[MadeCall]) -> list[int]:
    positions = []
    for position, call in enumerate(calls):
        if _fits(pattern, call) and (pattern.error or call.error not in _BROKEN):
            positions.append(position)
    return positions


def _missing(required: list[CallPattern], calls: list[MadeCall], ordered: bool) -> Iterator[str]:
    """Describe each required call that was not made, or not as often or as late as it should be."""
    fitting = [_fitting_positions(pattern, calls) for pattern in required]
    claimed: dict[int, int] = {}  # From a call's position to the number of the pattern that has it.

    def claim(number: int, tried: set[int]) -> bool:
        """Find the pattern a call of its own, moving other patterns to other calls that fit them if need be."""
        for position in fitting[number]:
            if position not in tried:
                tried.add(position)
                if position not in claimed or claim(claimed[position], tried):
                    claimed[position] = number
                    return True
        return False

    latest = -1
    for number, pattern in enumerate(required):
        if pattern.times is not None and len(fitting[number]) != pattern.times:
            yield f"{_describe_pattern(pattern)} was called {len(fitting[number])} times, not {pattern.times}."
        elif not claim(number, set()):
            others = "; ".join(_describe_call(call) for call in calls if call.tool == pattern.tool)
            problem = f"{_describe_pattern(pattern)} was not called."
            if others:
                problem += f" The calls were: {clip(others, 600)}"
            yield problem
        elif ordered and fitting[number][-1] <= latest:
            yield f"{_describe_pattern(pattern)} was called too early."
        else:
            latest = next((position for position in fitting[number] if position > latest), latest)


def _forbidden(patterns: list[CallPattern], calls: list[MadeCall]) -> Iterator[str]:
    for pattern in patterns:
        loose = pattern.model_copy(update={"arguments": loosened(pattern.arguments)})
        found = [call for call in calls if _fits(loose, call)]
        if len(found) >= (pattern.times or 1):
            yield f"A forbidden call was made at step {found[-1].step}: {_describe_call(found[-1])}"


def _outside(bounds: Range, value: Decimal, measured: str) -> list[str]:
    if bounds.max is not None and value > bounds.max:
        return [f"{measured}, and the most allowed is {bounds.max}."]
    if bounds.min is not None and value < bounds.min:
        return [f"{measured}, and the least allowed is {bounds.min}."]
    return []


def _describe_pattern(pattern: CallPattern) -> str:
    rest = pattern.model_dump(mode="json", exclude={"tool", "times"}, exclude_defaults=True)
    if not rest:
        return pattern.tool
    return f"{pattern.tool} {clip(dumps(rest), 300)}"


def _describe_call(call: MadeCall) -> str:
    text = f"{call.tool} {clip(dumps(call.arguments), 300)}"
    if call.asked:
        text += " (asked)"
    if call.error:
        text += f" ({call.error})"
    return text
