"""A report as JUnit XML."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from stead.evals.reports.figures import headline, printable
from stead.evals.results import Report


def junit(report: Report) -> str:
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name="stead eval", timestamp=f"{report.started_at:%Y-%m-%dT%H:%M:%S}")
    properties = SubElement(suite, "properties")
    for name, value in {"Model": report.model, **headline(report)}.items():
        SubElement(properties, "property", name=name, value=value)
    for case in report.cases:
        changes = dict.fromkeys(change for trial in case.trials for change in trial.changes)
        seconds = sum(trial.seconds for trial in case.trials)
        test = _test(suite, case.where.rpartition(", line ")[0], case.name, seconds, case.failures)
        if changes:
            SubElement(test, "system-out").text = printable("\n".join(changes))
    if report.regressions is not None:
        _test(suite, "baseline", "no regression", 0, report.regressions)
    for element in (root, suite):
        element.set("tests", str(len(suite.findall("testcase"))))
        element.set("failures", str(len(suite.findall("testcase/failure"))))
        element.set("errors", "0")
        element.set("time", f"{sum(trial.seconds for case in report.cases for trial in case.trials):.3f}")
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _test(suite: Element, group: str, name: str, seconds: float, failures: list[str]) -> Element:
    test = SubElement(suite, "testcase", classname=printable(group), name=printable(name), time=f"{seconds:.3f}")
    if failures:
        SubElement(test, "failure", message=printable(failures[0])).text = printable("\n".join(failures))
    return test
