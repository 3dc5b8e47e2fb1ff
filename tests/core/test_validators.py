"""No schema holds a thread for long, and the verdicts stay jsonschema's."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from stead.core import validators

DRAFT_4 = "http://json-schema.org/draft-04/schema#"
VALUES = st.recursive(
    st.sampled_from([0, 1, 1.0, True, False, None, "1"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    max_leaves=3,
)


def doubling(twice):
    levels = {f"d{n}": twice({"$ref": f"#/$defs/d{n + 1}"}) for n in range(60)}
    return {"$defs": {**levels, "d60": {}}, "$ref": "#/$defs/d0"}


@pytest.mark.parametrize(
    "schema",
    [
        doubling(lambda ref: {"allOf": [ref, ref]}),
        doubling(lambda ref: {"$schema": Draft202012Validator.META_SCHEMA["$id"], "allOf": [ref, ref]}),
        {"unevaluatedProperties": False, **doubling(lambda ref: {"dependentSchemas": {"a": ref, "b": ref}})},
    ],
)
def test_references_that_multiply_are_given_up_on(schema, monkeypatch):
    monkeypatch.setattr(validators, "SECONDS", 0.02)

    with pytest.raises(validators.TooSlow):
        list(validators.iter_errors(schema, {"a": 1, "b": 2}))


def test_large_value_gets_time_for_its_size(monkeypatch):
    monkeypatch.setattr(validators, "SECONDS", 0)

    assert list(validators.iter_errors({"items": {"type": "integer"}}, list(range(5000)))) == []


def test_long_enumeration_of_objects_is_checked_for_repeats():
    choices = [{"a": n} for n in range(30_000)]

    (error,) = validators.errors_in_schema({"$schema": DRAFT_4, "enum": [*choices, choices[-1]]})

    assert error.validator == "uniqueItems"


@given(VALUES, VALUES)
def test_items_are_repeats_exactly_when_jsonschema_finds_them_equal(one, other):
    repeats = bool(list(validators.iter_errors({"uniqueItems": True}, [one, other])))

    assert repeats == Draft202012Validator({"const": one}).is_valid(other)
