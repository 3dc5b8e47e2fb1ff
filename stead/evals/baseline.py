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
    """`tolerance` is the share by which steps and cost may grow, over the cases that pass in both."""
    before = {case.name: case for case in baseline.cases}
    for case in now.cases:
        old, passed = before.get(case.name), f"{case.passes} of {len(case.trials)}"
        if old is None and not case.passed:
            yield f"{case.name} is new, and passes {passed} trials."
        elif old and case.passes * len(old.trials) < old.passes * len(case.trials):
            yield f"{case.name} passed {old.passes} of {len(old.trials)} trials, and now passes {passed}."
    if both := [case for case in now.cases if case.passed and case.name in before and before[case.name].passed]:
        new, was = Summary.of(both), Summary.of([before[case.name] for case in both])
        if new.mean_steps > was.mean_steps * (1 + tolerance):
            yield f"Steps per run rose from {was.mean_steps:.2f} to {new.mean_steps:.2f}."
        usd, earlier = new.usd / new.trials, was.usd / was.trials
        if usd > earlier * (1 + Decimal(str(tolerance))):
            yield f"Cost per run rose from ${earlier:.4f} to ${usd:.4f}."
