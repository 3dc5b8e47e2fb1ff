from datetime import UTC, datetime, timedelta

import pytest

from stead import Ask, tool
from stead.core.ask import Deciders
from stead.core.errors import DefinitionError, Forbidden
from stead.core.policy import Caller, check_decider
from stead.core.records import Review
from stead.store import reviews
from stead.store.keys import NewKey

NOW = datetime.now(UTC)


def review(**fields):
    defaults = {"id": "rev_1", "run_id": "run_1", "kind": "call", "summary": "Pay", "why": "It asks."}
    return Review(**defaults | fields, created_at=NOW, expires_at=NOW)


def caller(kind="key", roles=("review",), groups=(), key_id="other"):
    return Caller(key_id, "ann", "default", roles, groups, kind=kind)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"count": 0}, "count"),
        ({"count": True}, "count"),
        ({"count": "2"}, "count"),
        ({"group": " "}, "group"),
        ({"group": ["a", "b"]}, "group"),
        ({"user": "ann"}, "user"),
        ({"user": True, "count": 2}, "count"),
        ({"user": True, "group": "finance"}, "group"),
        ({"timeout": float("nan")}, "timeout"),
        ({"remind": -1}, "remind"),
        ({"remind": timedelta(hours=1), "timeout": 3600}, "less than `timeout"),
        ({"escalate_to": "leads"}, "needs `remind"),
    ],
)
def test_ask_that_cannot_work_is_refused(options, named):
    with pytest.raises(DefinitionError, match=f"{named}`"):
        Ask(**options)


def test_tool_cannot_ask_both_the_user_and_staff():
    with pytest.raises(DefinitionError, match="no `reviewers`"):
        tool(effect="write", approval=Ask(user=True), reviewers="finance", name="pay")(lambda: None)


def test_class_is_not_taken_for_a_rule():
    with pytest.raises(DefinitionError, match="approval"):
        tool(effect="write", approval=Ask, name="pay")(lambda: None)


@pytest.mark.parametrize(
    ("given", "wanted", "will_do"),
    [
        (Deciders("finance", count=2), Deciders("finance"), True),
        (Deciders("finance"), Deciders("finance", count=2), False),
        (Deciders("finance", count=2), Deciders("legal"), False),
        (Deciders("finance"), Deciders(), True),
        (Deciders(count=3), Deciders("finance"), False),
        (Deciders(count=2), Deciders(four_eyes=True), False),
        (Deciders("finance", escalate_to="leads"), Deciders("finance"), False),
        (Deciders(user=True), Deciders(), False),
        (Deciders("finance"), Deciders(user=True), False),
    ],
)
def test_whose_approval_stands_in_for_whose(given, wanted, will_do):
    assert given.satisfy(wanted) == will_do


ESCALATING = {"reviewers": "finance", "escalate_to": "leads"}


@pytest.mark.parametrize(
    ("fields", "who", "by", "may"),
    [
        ({"count": 2}, None, None, False),
        ({"user": True}, None, None, False),
        ({}, caller("person"), "ann", True),
        ({}, caller("person"), "bob", False),
        ({"user": True}, caller("token", ()), None, True),
        ({"user": True}, caller("token", ()), "bob", False),
        ({}, caller("token", ()), None, False),
        ({"kind": "question"}, caller("token", ()), None, True),
        ({"kind": "question", "staff": True}, caller("token", ()), None, False),
        ({"user": True}, caller("person", ("submit", "review")), None, False),
        ({"user": True}, caller("person", ("submit",), key_id="submitter"), None, True),
        ({"four_eyes": True}, caller(key_id="submitter"), "bob", True),
        ({"four_eyes": True}, caller("person", key_id="submitter"), "ann", False),
        ({"four_eyes": True, "count": 2}, caller(key_id="submitter"), "bob", False),
        (ESCALATING, caller(groups=("leads",)), None, False),
        (ESCALATING | {"reminded_at": NOW}, caller(groups=("leads",)), None, True),
        (ESCALATING | {"reminded_at": NOW}, caller(roles=("submit",), groups=("leads",)), None, False),
    ],
)
def test_who_may_decide(fields, who, by, may):
    try:
        check_decider(review(**fields), by, who, user="customer", keys=["submitter"])
    except Forbidden:
        assert not may
    else:
        assert may


@pytest.mark.parametrize("fields", [{"count": 2}, {"count": 2, "reviewers": "finance"}, {"user": True}])
def test_first_release_reads_a_group_that_no_key_can_be_in(fields):
    group = reviews._content(review(**fields))["reviewers"]

    with pytest.raises(ValueError, match="at most 200 characters"):
        NewKey(tenant="default", name="ann", roles=["review"], groups=[group])
