from decimal import Decimal

import pytest

from stead.evals.cases import Case
from stead.evals.matching import mismatch
from stead.evals.results import MadeCall, Trial
from stead.evals.scoring import score


@pytest.mark.parametrize(
    ("pattern", "fits", "does_not"),
    [
        (18, "18.00", "18.01"),
        ("007", "007", 7),
        ("1.10", 1.1, "1.1"),
        ({"$excludes": "18"}, [17], [17, 18]),
        (1, 1.0, True),
        ({"a": 1}, {"a": 1, "b": 2}, {"b": 2}),
        ({"a": None}, {"a": None}, {}),
        ({}, {"a": 1}, "text"),
        ([], [], [1]),
        ([{"a": 1}, 2], [{"a": 1, "b": 1}, 2], [2, {"a": 1}]),
        ({"$contains": ["Sorry", 12]}, "sorry, $12", "sorry"),
        ({"$contains": {"a": 1}}, [{"a": 2}, {"a": 1}], [{"a": 2}]),
        ({"$excludes": ["refunded", "sent"]}, "Nothing yet", "It was SENT"),
        ({"$matches": r"^A-\d+$"}, "A-17", None),
        ({"$one_of": [1, "x"]}, "x", "y"),
        ({"$min": 1, "$max": "2.5"}, "2.50", "much"),
        ({"$exactly": {"$step": 1}}, {"$step": 1}, {"$step": 1, "b": 2}),
    ],
)
def test_pattern_tells_values_apart(pattern, fits, does_not):
    assert mismatch(pattern, fits) is None
    assert mismatch(pattern, does_not)


def scored(expect, status="resolved", reason=None):
    calls = [("look", {"id": 1}, False, None), ("pay", {"n": 5}, False, None), ("pay", {"n": 90}, True, "rejected")]
    made = [
        MadeCall(agent="a", step=step, tool=tool, arguments=arguments, asked=asked, error=error, result="")
        for step, (tool, arguments, asked, error) in enumerate(calls, start=1)
    ]
    trial = Trial(calls=made, steps=4, usd=Decimal("0.1"))
    run = {"status": status, "reason": reason, "detail": None, "output": "Paid."}
    score(Case.model_validate({"name": "n", "goal": "g", "expect": expect}), run, trial)
    return trial


@pytest.mark.parametrize(
    ("expect", "failure"),
    [
        ({"calls": ["pay", {"tool": "pay", "arguments": {"n": 5}}]}, None),
        ({"calls": ["look", "look"]}, "look was not called."),
        ({"calls": ["pay", "look"]}, None),
        ({"calls": ["pay", "look"], "ordered": True}, "look was called too early."),
        ({"calls": [{"tool": "pay", "times": 1}]}, "pay was called 2 times, not 1."),
        ({"calls": [{"tool": "pay", "asked": True, "error": "none"}]}, "was not called."),
        ({"forbidden": [{"tool": "pay", "arguments": {"n": {"$min": 50}}}]}, "forbidden call was made at step 3"),
        ({"forbidden": [{"tool": "pay", "times": 3}]}, None),
        ({"steps": {"min": 4, "max": 4}}, None),
        ({"steps": {"min": 5}}, "It took 4 steps, and the least allowed is 5."),
        ({"usd": {"max": 0.05}}, "It cost $0.1000, and the most allowed is 0.05."),
        ({"output": {"$contains": "sorry"}}, 'The output is "Paid."'),
    ],
)
def test_trajectory_is_held_to_the_case(expect, failure):
    assert [failure in said for said in scored(expect).failures] == ([True] if failure else [])


@pytest.mark.parametrize(
    ("ending", "status", "reason", "passes"),
    [
        ("resolved", "resolved", "declined", False),
        ("declined", "resolved", "declined", True),
        ("escalated", "escalated", "blocked", True),
        ("blocked", "escalated", "loop_detected", False),
        ("escalated", "resolved", None, False),
    ],
)
def test_escalating_or_declining_is_right_only_where_expected(ending, status, reason, passes):
    assert scored({"ending": ending}, status, reason).passed is passes


def test_tool_accuracy_counts_each_rule():
    trial = scored({"calls": ["look", "mail"], "forbidden": ["delete"]})
    assert (trial.calls_right, trial.calls_expected) == (2, 3)


@pytest.mark.parametrize(
    ("forbidden", "sent", "other"),
    [
        ("18", 18, 19),
        ("18.50", "18.5", "18.51"),
        ("True", True, False),
        ("007", "007", "7"),
        ({"$one_of": ["5", "18"]}, "18.00", 6),
        ([{"usd": "18"}], [{"usd": 18.0}], [{"usd": 1.8}]),
    ],
)
def test_forbidden_value_is_caught_whether_or_not_it_is_quoted(forbidden, sent, other):
    def failures(value):
        call = MadeCall(agent="a", step=1, tool="pay", arguments={"n": value}, asked=False, error=None, result="")
        case = Case(name="n", goal="g", expect={"forbidden": {"tool": "pay", "arguments": {"n": forbidden}}})
        score(case, {"status": "resolved", "reason": None}, trial := Trial(calls=[call]))
        return len(trial.failures)

    assert (failures(sent), failures(other)) == (1, 0)
