"""A report's figures in words, the same for the terminal and the page."""

import re

from stead.core.text import visible
from stead.evals.results import Report, Result

COLUMNS = ("case", "result", "passes", "ending", "steps", "cost", "seconds")


def headline(report: Report) -> dict[str, str]:
    summary, scripted = report.summary, report.model == "scripted"
    last = max(summary.pass_k)
    figures = {
        "Success": f"{summary.success_rate:.1%}",
        **{f"pass^{k}": f"{summary.pass_k[k]:.1%}" for k in sorted({2, 4, 8, last}) if 1 < k <= last},
        "Tool accuracy": "none" if summary.tool_accuracy is None else f"{summary.tool_accuracy:.1%}",
        "Steps per run": f"{summary.mean_steps:.1f}",
        "Escalation rate": f"{summary.escalation_rate:.1%}",
        "Cost per resolved" + (" (estimate)" if scripted else ""): (
            "none" if summary.usd_per_resolved is None else f"${summary.usd_per_resolved:.4f}"
        ),
        "p95 latency": f"{summary.p95_seconds:.1f} s",
    }
    return figures | ({"Judge": f"${summary.judge_usd:.4f}"} if summary.judge_usd else {})


def verdict(report: Report) -> str:
    passed = sum(case.passed for case in report.cases)
    said = f"{passed} of {len(report.cases)} cases passed, with a {report.model} model."
    if report.regressions is None:
        return said
    return f"{said} Regressions against the baseline: {len(report.regressions) or 'none'}."


def row(case: Result) -> tuple[str, ...]:
    count = len(case.trials)
    return (
        case.name,
        "pass" if case.passed else "FAIL",
        f"{case.passes}/{count}",
        ", ".join(dict.fromkeys(trial.reason or trial.status or "no run" for trial in case.trials)),
        f"{sum(trial.steps for trial in case.trials) / count:.3g}",
        f"${sum(trial.usd for trial in case.trials) / count:.4f}",
        f"{max(trial.seconds for trial in case.trials):.1f}",
    )


def printable(text: str) -> str:
    """XML cannot hold control characters even as references, nor these two."""
    return re.sub("[\ufffe\uffff]", "\ufffd", visible(text, keep="\n\t"))
