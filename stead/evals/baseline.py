"""Compares an eval with a saved one."""

from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

from pydantic import ValidationError

from stead.core.errors import SteadError
from stead.evals.case_files import MAX_JSON_BYTES
from stead.evals.cases import Mode
from stead.evals.results import Report, Summary
from stead.yaml_file import read_text


def load(path: Path, mode: Mode) -> Report:
    try:
        report = Report.model_validate_json(read_text(path, MAX_JSON_BYTES))
    except ValidationError as error:
        raise SteadError(f"{path} is not a baseline. Save one with `stead eval ... --json {path.name}`.") from error
    if report.model != mode:
        raise SteadError(f"The baseline {path} had a {report.model} model, and this eval has a {mode} one.")
    if not all(case.trials for case in report.cases):
        raise SteadError(f"The baseline {path} has a case without trials. Save it again.")
    return report


def regressions(now: Report, baseline: Report, tolerance: float) -> Iterator[str]:
    """Describe each way in which the report is worse than the baseline.

    `tolerance` is the share by which steps and cost may grow, over the cases that pass in both.
    """
    before = {case.name: case for case in baseline.cases}
    for case in now.cases:
        old = before.get(case.name)
        passed = f"{case.passes} of {len(case.trials)}"
        if old is None and not case.passed:
            yield f"{case.name} is new, and passes {passed} trials."
        elif old and case.passes * len(old.trials) < old.passes * len(case.trials):
            yield f"{case.name} passed {old.passes} of {len(old.trials)} trials, and now passes {passed}."
    pass_in_both = [case for case in now.cases if case.passed and case.name in before and before[case.name].passed]
    if not pass_in_both:
        return
    current = Summary.of(pass_in_both)
    previous = Summary.of([before[case.name] for case in pass_in_both])
    if current.mean_steps > previous.mean_steps * (1 + tolerance):
        yield f"Steps per run rose from {previous.mean_steps:.2f} to {current.mean_steps:.2f}."
    current_usd = current.usd / current.trials
    previous_usd = previous.usd / previous.trials
    if current_usd > previous_usd * (1 + Decimal(str(tolerance))):
        yield f"Cost per run rose from ${previous_usd:.4f} to ${current_usd:.4f}."
