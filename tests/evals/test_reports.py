from datetime import UTC, datetime
from decimal import Decimal
from xml.etree import ElementTree

import pytest

from stead.core.errors import SteadError
from stead.evals import baseline
from stead.evals.reports.junit import junit
from stead.evals.reports.page import page
from stead.evals.results import MadeCall, Report, Result, Summary, Trial
from tests.browser import open_page

MARKUP = '</pre><script>document.title="ran"</script><img src=x> ]]> &amp;'


def trial(passed=True, status="resolved", steps=2, usd="0.01", **more):
    return Trial(failures=[] if passed else ["No."], status=status, steps=steps, usd=Decimal(usd), **more)


def report(**cases):
    results = [
        Result(name=name, where="a.yaml, line 1", goal="g", tags=[], trials=made) for name, made in cases.items()
    ]
    return Report(model="scripted", started_at=datetime.now(UTC), summary=Summary.of(results), cases=results)


def test_figures_follow_their_definitions():
    flaky = [trial(seconds=1), trial(seconds=2), trial(False, "escalated", steps=8, seconds=9)]
    summary = report(flaky=flaky, steady=[trial(calls_expected=4, calls_right=3)] * 3).summary
    assert summary.pass_k == pytest.approx({1: 5 / 6, 2: (1 / 3 + 1) / 2, 3: 1 / 2})
    assert (summary.success_rate, summary.escalation_rate, summary.tool_accuracy) == (5 / 6, 1 / 6, 0.75)
    assert (summary.mean_steps, summary.usd_per_resolved, summary.p95_seconds) == (3, Decimal("0.012"), 9)


@pytest.mark.parametrize(
    ("now", "found"),
    [
        ({"good": [trial()], "bad": [trial(False)]}, []),
        ({"good": [trial(usd="0.012")]}, []),
        ({"good": [trial(), trial(False)], "bad": [trial()]}, ["good passed 1 of 1 trials, and now passes 1 of 2."]),
        ({"new": [trial(False)]}, ["new is new, and passes 0 of 1 trials."]),
        ({"good": [trial(steps=3)]}, ["Steps per run rose from 2.00 to 3.00."]),
        ({"good": [trial(usd="0.013")]}, ["Cost per run rose from $0.0100 to $0.0130."]),
    ],
)
def test_regression_is_what_got_worse_than_the_saved_report(tmp_path, now, found):
    (saved := tmp_path / "saved.json").write_text(report(good=[trial()], bad=[trial(False)]).model_dump_json())
    assert list(baseline.regressions(report(**now), baseline.load(saved, "scripted"), 0.2)) == found


def test_baseline_of_another_kind_is_refused(tmp_path):
    (saved := tmp_path / "saved.json").write_text(report(good=[trial()]).model_dump_json())
    with pytest.raises(SteadError, match="had a scripted model, and this eval has a live one"):
        baseline.load(saved, "live")
    saved.write_text("{}")
    with pytest.raises(SteadError, match="is not a baseline"):
        baseline.load(saved, "live")


def ugly_report():
    call = MadeCall(agent="a", step=1, tool=MARKUP, arguments={}, asked=True, error=None, result=MARKUP)
    failed = Trial(failures=[MARKUP + "\x00\x1b\uffff"], calls=[call], output=MARKUP, changes=[MARKUP])
    return report(**{"fine": [trial()], MARKUP: [failed]})


def test_junit_is_well_formed_whatever_the_text():
    root = ElementTree.fromstring(junit(ugly_report()).encode())
    assert (root.get("tests"), root.get("failures")) == ("2", "1")
    assert [test.get("name") for test in root.iter("testcase")] == ["fine", MARKUP]
    assert root.find(".//failure").text == MARKUP + "\\x00\\x1b\ufffd"


async def test_page_keeps_text_as_text_and_loads_nothing(tmp_path):
    (path := tmp_path / "report.html").write_text(page(ugly_report()), encoding="utf-8")
    requested = []
    async with open_page() as tab:
        tab.on("request", lambda request: requested.append(request.url))
        await tab.goto(path.as_uri())
        assert await tab.inner_text("h1") == "1 of 2 cases passed, with a scripted model."
        assert (await tab.inner_text("body")).count(MARKUP) == 6
        assert await tab.locator("script, img").count() == 0
    assert requested == [path.as_uri()]
