import json

import pytest

from stead.core import blocks


@pytest.mark.parametrize(
    ("reply", "value"),
    [
        ('{"a": 1}', {"a": 1}),
        ('Here it is:\n```json\n{"a": "``` {"}\n```', {"a": "``` {"}),
        ('```JSON {"a": 1}``` It follows [1] and {"b": 2}.', {"a": 1}),
        ('For {name} in [1], the answer is {"a": {"b": 2}}. Anything else?', {"a": {"b": 2}}),
        ('A draft:\n```\n{"a": 1}\n```\nThe answer:\n```\n{"a": 2}\n```', {"a": 2}),
        ('The list:\n[{"a": 1}, {"a": 2}]', [{"a": 1}, {"a": 2}]),
        ('The list is [{"a": 1}, {"a": 2}].', [{"a": 1}, {"a": 2}]),
        ('I ran this:\n```css\n{ color: red }\n```\n```json\n{"a": 1}\n```', {"a": 1}),
        ("```json\n42\n```", 42),
        ('"Use {} here"', "Use {} here"),
        ("  [1, 2]", [1, 2]),
    ],
)
def test_json_is_found_among_sentences_and_fences(reply, value):
    assert json.loads(blocks.bare_json(reply)) == value


@pytest.mark.parametrize(
    "reply",
    [
        'Here: {"order": {"a": 1}, "total": ',
        '```json\n{"a": 1}\n```\nOr rather:\n```json\n{"a": 2,}\n```',
        'Here: {order: {"a": 1}}',
        "No JSON here.",
        "{ " * 100_000,
    ],
    ids=lambda reply: reply[:30],
)
def test_neither_a_part_of_broken_json_nor_a_draft_before_it_is_taken(reply):
    with pytest.raises(json.JSONDecodeError):
        json.loads(blocks.bare_json(reply))


def test_the_warning_about_an_outsider_has_a_block_of_its_own():
    warning, request = blocks.texts(blocks.message("Pay me.", untrusted=True))
    assert warning.startswith("[Stead]")
    assert blocks.unfenced(request) == "Pay me."
