import re
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stead.core import redact


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("Write to a.b+c@mail.example.co.uk.", "Write to [email]."),
        ("+44 20 7946 0958, (415) 555-0100 or 415.555.0100", "[phone], [phone] or [phone]"),
        ("4242 4242 4242 4242 and 378282246310005", "[card] and [card]"),
        ("DE89 3704 0044 0532 0130 00 or GB82WEST12345698765432", "[account] or [account]"),
        ("account number: 12345678, SSN 078-05-1120", "account number: [account], SSN [account]"),
        ('{"password":"hunter22","n":1}', '{"password":"[credential]","n":1}'),
        ("Bearer abcdef0123456789abcdef, sk-ant-0123456789abcdefgh", "[credential], [credential]"),
        (
            r'{"phone":"4155552671","note":"a\n4111111111111111\n1-800-555-0199"}',
            r'{"phone":"[phone]","note":"a\n[card]\n[phone]"}',
        ),
        ("BE68 5390 0754 7034 EUR, No.4111111111111111", "[account] EUR, No.[card]"),
        (
            'SECRET_KEY=abc123 ?token=abc&a=1 "password": "correct horse"',
            'SECRET_KEY=[credential] ?token=[credential]&a=1 "password": "[credential]"',
        ),
        ("postgresql://app:hunter2@db.internal/shop", "postgresql://[credential]@db.internal/shop"),
    ],
)
def test_personal_data_is_masked(text, left):
    assert redact.redact(text) == left


@pytest.mark.parametrize(
    "text",
    [
        "Order A-17, #W2378156 and 112-4567890-1234567 of 2026-12-25T12:00:00+01:00",
        "$1,234.50, +15.00, 99.999.1234.5, 1766664000004 and item 1234567890123456",
        "run_6b2e58ca37c66855b6f1da8f 550e8400-e29b-41d4-a716-446655440000 192.168.100.1000 lodash@4.17.21",
        "Basic responsibilities, the password is incorrect, max_tokens=4096, and AB12CDEF34567890",
    ],
)
def test_ordinary_ids_and_amounts_are_left_alone(text):
    assert redact.redact(text) == text


def test_names_give_values_away_and_patterns_can_be_added():
    redact.set_patterns([re.compile(r"EMP-\d+")])
    try:
        masked = redact.redact_json(
            {"clientSecret": "x", "has_phone": True, "output_tokens": 5, "n": [4242424242424242, "EMP-7"]}
        )
    finally:
        redact.set_patterns([])

    assert masked == {
        "clientSecret": "[redacted]",
        "has_phone": True,
        "output_tokens": 5,
        "n": ["[card]", "[redacted]"],
    }


PIECES = [
    *(
        "password",
        "PassPhrase",
        "api_key",
        "Secret Key",
        "to\u212aen",
        "cvv",
        "authorization",
        "acct no.",
        "IBAN",
        "ssn",
    ),
    *("routing#", "card number", "Mobile", "Bearer ", "Basic ", "Token ", "sk-", "AKIA", "AIza", "eyJ", "://", "@"),
    *(": ", "=", " is ", " ", ".", "-", "(", ")", "+", "1", "555", "0123", "abcdefgh", "ABCDEFGH", "u:p"),
    *("GB82WEST12345698765432", "4242424242424242", "123-45-6789", "+1 (555) 123-4567", "+4 9-3 0-1 2-3 4"),
]


@settings(max_examples=500)
@given(st.lists(st.sampled_from(PIECES), max_size=10).map("".join))
def test_quick_looks_never_skip_a_pattern_that_would_match(text):
    anywhere = {name: re.compile("") for name in ("_TOKEN_SIGN", "_IBAN_SIGN", "_NUMBER_SIGN")}
    with mock.patch.multiple(redact, **anywhere, _SECRET_SIGNS=("",), _NUMBER_LABEL_SIGNS=("",)):
        thorough = redact.redact(text)
    assert redact.redact(text) == thorough
