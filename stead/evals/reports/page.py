"""A report as one HTML page. It is built as a tree, so text cannot become markup, and it has no script."""

from importlib.resources import files
from xml.etree.ElementTree import Element, SubElement, tostring

from stead.core.text import clip, dumps
from stead.evals.reports import figures
from stead.evals.results import Report, Result, Trial


def page(report: Report) -> str:
    html = Element("html", lang="en")
    head = SubElement(html, "head")
    body = SubElement(html, "body")
    SubElement(head, "meta", charset="utf-8")
    SubElement(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    policy = "default-src 'none'; style-src 'unsafe-inline'"
    SubElement(head, "meta", {"http-equiv": "Content-Security-Policy", "content": policy})
    _add(head, "title", "Stead eval")
    _add(head, "style", files(__package__).joinpath("page.css").read_text(encoding="utf-8"))

    _add(body, "h1", figures.verdict(report), _pass_or_fail(report.acceptable))
    _add(body, "p", f"{report.summary.trials} runs, started {report.started_at:%Y-%m-%d %H:%M} UTC.", "soft")
    for note in report.notes:
        _add(body, "p", note, "soft")
    tiles = SubElement(body, "dl")
    for name, value in figures.headline(report).items():
        tile = SubElement(tiles, "div")
        _add(tile, "dt", name)
        _add(tile, "dd", value)
    for title, lines in (("Regressions", report.regressions), ("Changed since the recording", report.changes)):
        if lines:
            _add(body, "h2", title)
            for line in lines:
                _add(body, "pre", line)

    _add(body, "h2", "Cases")
    columns = _add(body, "div", style="columns soft")
    for column in figures.COLUMNS:
        _add(columns, "span", column)
    for case in sorted(report.cases, key=lambda case: case.passed):
        _case(body, case)
    return f"<!doctype html>\n{tostring(html, encoding='unicode', method='html')}\n"


def _case(body: Element, case: Result) -> None:
    details = SubElement(body, "details")
    if not case.passed:
        details.set("open", "")
    summary = SubElement(details, "summary")
    for column, cell in zip(figures.COLUMNS, figures.row(case), strict=True):
        style = cell.lower() if column == "result" else None
        _add(summary, "span", cell, style)
    inside = SubElement(details, "div")
    _add(inside, "p", ", ".join([case.where, *case.tags]), "soft")
    _add(inside, "pre", case.goal)
    for number, trial in enumerate(case.trials, start=1):
        if len(case.trials) > 1:
            _add(inside, "h3", f"Trial {number}", _pass_or_fail(trial.passed))
        _trial(inside, trial)


def _trial(inside: Element, trial: Trial) -> None:
    for failure in trial.failures:
        _add(inside, "pre", failure, "fail")
    if trial.calls:
        table = SubElement(inside, "table")
        heading = SubElement(table, "tr")
        for column in ("step", "call", "arguments", "result"):
            _add(heading, "th", column)
        for call in trial.calls:
            row = SubElement(table, "tr")
            _add(row, "td", str(call.step))
            label = call.tool
            if call.agent != trial.calls[0].agent:
                label = f"{call.agent}: {label}"
            if call.asked:
                label += " (asked)"
            _add(row, "td", label)
            _add(row, "td", clip(dumps(call.arguments), 2000))
            if call.error:
                _add(row, "td", f"{call.error}: {call.result}", "fail")
            else:
                _add(row, "td", call.result)
    if trial.output is not None:
        _add(inside, "p", "Output", "soft")
        output = trial.output if isinstance(trial.output, str) else dumps(trial.output)
        _add(inside, "pre", clip(output, 10_000))


def _pass_or_fail(passed: bool) -> str:
    return "pass" if passed else "fail"


def _add(parent: Element, tag: str, text: str = "", style: str | None = None) -> Element:
    element = SubElement(parent, tag)
    if style:
        element.set("class", style)
    element.text = figures.printable(text)
    return element
