"""Properties of the budget arithmetic."""

from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stead.core.budget import (
    CLOSING_TOKENS,
    NOTICE_TOKENS,
    SMALLEST_REPLY,
    Budget,
    Price,
    RemainingBudget,
    Tariff,
    Usage,
    edit_shortfall,
    largest_reply,
    need,
    overlaid,
    remaining_budget,
    wider_caps,
)

rates = st.decimals(0, 100, places=16)
prices = st.builds(Price, input=rates, output=rates, cache_read=st.none() | rates, cache_write=st.none() | rates)
prompts, replies = st.integers(0, 200_000), st.integers(1, 64_000)
rooms = st.builds(RemainingBudget, st.none() | st.integers(-10, 10**6), st.none() | st.decimals(-1, 20, places=6))


@st.composite
def tariffs(draw):
    base, factor = draw(prices), draw(st.integers(1, 5))
    dearer = Price(**{name: rate and rate * factor for name, rate in base})
    return Tariff(tiers=[(0, base), (100_000, dearer)])


def some_usage(data, tariff, prompt, reply):
    """What a call with at most this prompt and reply may report."""
    read = data.draw(st.integers(0, prompt))
    write = data.draw(st.integers(0, prompt - read))
    plain, output = data.draw(st.integers(0, prompt - read - write)), data.draw(st.integers(0, reply))
    used = Usage(input_tokens=plain, cache_read_tokens=read, cache_write_tokens=write, output_tokens=output)
    return used + Usage(usd=tariff.cost(used))


@given(tariffs(), prompts, replies, st.data())
def test_no_call_uses_more_than_its_reservation(tariff, prompt, reply, data):
    used, worst = some_usage(data, tariff, prompt, reply), tariff.worst(prompt, reply)

    assert used.usd <= worst.usd
    assert used.tokens <= worst.tokens


@given(rooms, tariffs(), prompts, replies, st.booleans())
def test_reply_is_the_largest_that_fits(room, tariff, prompt, wanted, hold_back):
    def fits(reply):
        return room.lacks(need(tariff, prompt, reply, hold_back=hold_back)) is None

    reply = largest_reply(room, tariff, prompt, wanted, hold_back=hold_back)

    if reply is None:
        assert not fits(min(SMALLEST_REPLY, wanted))
    else:
        assert min(SMALLEST_REPLY, wanted) <= reply <= wanted
        assert fits(reply)
        assert reply == wanted or not fits(reply + 1)


@given(tariffs(), st.integers(1, 10**6), st.decimals(0, 20, places=6), st.lists(prompts, max_size=8), st.data())
def test_steps_never_pass_a_cap_and_leave_room_for_the_closing_account(tariff, tokens, usd, sizes, data):
    budget, used = Budget(tokens=tokens, usd=usd), Usage()
    for prompt in sizes:
        reply = largest_reply(remaining_budget(budget, used), tariff, prompt, 8192, hold_back=True)
        if reply is not None:
            used += some_usage(data, tariff, prompt, reply)
            closing = tariff.worst(prompt + reply + NOTICE_TOKENS, CLOSING_TOKENS)
            assert remaining_budget(budget, used).lacks(closing) is None

    assert used.tokens <= tokens
    assert used.usd <= usd


@given(st.none() | st.decimals(0, 9, places=2), st.none() | st.decimals(0, 9, places=2))
def test_tighter_of_the_run_and_the_day_is_what_is_left(usd, day):
    left = remaining_budget(Budget(usd=usd), Usage(usd=Decimal(1)), day).usd

    assert left == min([cap for cap in (usd if usd is None else usd - 1, day) if cap is not None], default=None)


@given(st.fixed_dictionaries({}, optional={"steps": st.integers(1, 99), "usd": st.none() | st.integers(0, 9)}))
def test_budget_that_is_not_beyond_another_only_narrows_it(caps):
    asked, base = Budget(**caps), Budget(steps=50, usd=5, tokens=7)
    merged = overlaid(asked, base)

    assert merged.tokens == 7
    assert (wider_caps(asked, base) == []) == (merged.steps <= 50 and merged.usd is not None and merged.usd <= 5)


@pytest.mark.parametrize(
    ("edit", "told"),
    [
        ({"steps": 6}, None),
        ({"steps": 6, "tool_calls": 4, "tokens": 901, "usd": "0.26", "seconds": 31}, None),
        ({"steps": 2}, "steps: must be more than 5, which has run out"),
        ({"usd": 10}, "steps: must be more than 5, which has run out"),
        ({"steps": 6, "tool_calls": 3}, "tool_calls: must be more than the 4 already spent"),
        ({"steps": 6, "tokens": 900}, "tokens: must be more than the 900 already spent"),
        ({"steps": 6, "usd": "0.1"}, "usd: must be more than the 0.25 already spent"),
        ({"steps": 6, "seconds": 10}, "seconds: must be more than the 30.0 already spent"),
    ],
)
def test_edited_budget_must_let_the_run_go_on(edit, told):
    current = Budget(steps=5)
    used = Usage(steps=5, tool_calls=4, input_tokens=900, usd=Decimal("0.2500"))

    assert edit_shortfall(overlaid(Budget(**edit), current), current, used, 30, ["steps"]) == told
