"""A report's figures in words, the same for the terminal and the page."""

import re

from stead.core.text import visible
from stead.evals.results import Report, Result

COLUMNS = ("case", "result", "passes", "ending", "steps", "cost", "seconds")


def headline(report: Report) -> dict[str, str]:
    """The summary's figures as text, by label, in the order in which they are shown."""
    summary = report.summary
    figures = {"Success": f"{summary.success_rate:.1%}"}
    largest_k = max(summary.pass_k)
    for k in sorted({2, 4, 8, largest_k}):
        if 1 < k <= largest_k:
            figures[f"pass^{k}"] = f"{summary.pass_k[k]:.1%}"
    figures["Tool accuracy"] = "none" if summary.tool_accuracy is None else f"{summary.tool_accuracy:.1%}"
    figures["Steps per run"] = f"{summary.mean_steps:.1f}"
    figures["Escalation rate"] = f"{summary.escalation_rate:.1%}"
    cost_label = "Cost per resolved"
    if report.model == "scripted":
        cost_label += " (estimate)"
    figures[cost_label] = "none" if summary.usd_per_resolved is None else f"${summary.usd_per_resolved:.4f}"
    figures["p95 latency"] = f"{summary.p95_seconds:.1f} s"
    if summary.judge_usd:
        figures["Judge"] = f"${summary.judge_usd:.4f}"
    return figures


def verdict(report: Report) -> str:
    passed = sum(case.passed for case in report.cases)
    sentence = f"{passed} of {len(report.cases)} cases passed, with a {report.model} model."
    if report.regressions is None:
        return sentence
    return f"{sentence} Regressions against the baseline: {len(report.regressions) or 'none'}."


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
    """Replace what XML cannot hold, even as a reference: control characters, U+FFFE and U+FFFF."""
    return re.sub("[\ufffe\uffff]", "\ufffd", visible(text, keep="\n\t"))
