from dataclasses import replace
from datetime import timedelta
from decimal import Decimal
from enum import StrEnum

import pytest

from stead import Agent, Budget, Memory, Verify, tool
from stead.core.errors import DefinitionError


class Word(StrEnum):
    PLAN = "plan"
    READ = "read"


def agent(**options):
    return Agent(**{"name": "a", "model": "m", "instructions": "Help.", **options})


def look() -> str:
    """Look."""
    return ""


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("tools", [tool(effect="read")(look)]),
        ("tools", (tool(effect="read")(look),)),
        ("agents", [agent()]),
        ("budget", Budget()),
        ("verify", Verify(rubric="Polite.")),
        ("verify", lambda ctx, answer: None),
        ("memory", Memory()),
        ("lifespan", lambda: None),
        ("review_timeout", timedelta(hours=1)),
        ("strategy", Word.PLAN),
    ],
)
def test_agent_and_its_copy_keep_the_object_that_was_given(option, value):
    assert getattr(replace(agent(**{option: value}), name="b"), option) is value


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("budget", {"steps": 1}, "a Budget(...)"),
        ("max_tokens", "100", "a whole number, at least 1"),
        ("max_tokens", True, "a whole number, at least 1"),
        ("ask_user", 1, "True or False"),
        ("model", b"m", "a model's name or a Model(...)"),
        ("review_timeout", Decimal(5), "more than 0 seconds and at most a year"),
        ("review_timeout", float("nan"), "more than 0 seconds and at most a year"),
        ("tools", "look", "a list"),
        ("agents", [{"name": "b"}], "a list of agents"),
        ("verify", {"rubric": "Polite."}, "a function"),
    ],
)
def test_value_is_refused_and_not_converted(option, value, message):
    with pytest.raises(DefinitionError) as refused:
        agent(**{option: value})

    assert str(refused.value) == f"Agent a: `{option}` must be {message}."


@pytest.mark.parametrize("options", [{"effect": Word.READ}, {"secrets": {"KEY"}}, {"version": 1.5}])
def test_tool_takes_looser_forms_than_its_annotations_name(options):
    assert tool(**{"effect": "read", **options})(look).name == "look"
