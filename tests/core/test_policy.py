import pytest

from stead.core.policy import gate
from stead.core.text import visible


@pytest.mark.parametrize(
    ("effect", "outbound", "asks_when_clean", "asks_when_tainted"),
    [
        ("read", False, False, False),
        ("local", False, False, False),
        ("read", True, False, True),
        ("write", False, False, True),
        ("irreversible", False, True, True),
    ],
)
def test_who_is_asked(effect, outbound, asks_when_clean, asks_when_tainted):
    for taint, asks in ((None, asks_when_clean), ("a page", asks_when_tainted)):
        waived = gate(effect, outbound, "never", taint)
        assert bool(gate(effect, outbound, "auto", taint).asks) == asks
        assert gate(effect, outbound, "always", taint).asks
        assert (waived.asks, bool(waived.waived)) == (None, asks)


def test_invisible_characters_are_spelled_out():
    assert visible("a\x1b[2J\u202eb\u200b é") == "a\\x1b[2J\\u202eb\\u200b é"
