import pytest

from stead.core.loops import Loops, Seen, inspect


def calls(text):
    """`test=1` is a call and its result. `test!` was refused by the tool, and `test?` timed out."""
    errors = {"!": "tool_error", "?": "timeout"}
    return [Seen(step, word[:4], word, errors.get(word[-1])) for step, word in enumerate(text.split())]


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("", None),
        ("look look", "repeating"),
        ("look look look look", "repeating"),
        ("look look look look look", "loop"),
        ("look read look read", "repeating"),
        ("look read look read look read", "loop"),
        ("look read grep look read grep look", "loop"),
        ("poll=1 poll=2 poll=3 poll=4 poll=5 poll=6", None),
        ("test edit1 test edit2 test edit3 test edit4 test", None),
        ("test! edit1 test! edit2 test! edit3 test! edit4 test! edit5 test!", None),
        ("send1! send2! send3! send4! send5!", "failing"),
        ("send1? look1 send2? look2 send3? look3 send4? look4 send5?", "failing"),
        ("send1? send2? send3? send4 send5? send6?", None),
    ],
)
def test_default_rules(text, kind):
    finding = inspect(calls(text), Loops())

    assert (finding and finding.kind) == kind


def test_length_alone_is_no_loop():
    many = calls(" ".join(f"look{n}" for n in range(200)))

    assert not any(inspect(many[:end], Loops()) for end in range(201))


def test_thresholds_are_the_agents_to_set():
    assert inspect(calls("look look look"), Loops(stop=2)).kind == "loop"
    assert inspect(calls("look look look"), Loops(warn=3)) is None
    assert inspect(calls("send?"), Loops(failures=1)).kind == "failing"
    with pytest.raises(ValueError, match="greater than"):
        Loops(warn=4, stop=4)
