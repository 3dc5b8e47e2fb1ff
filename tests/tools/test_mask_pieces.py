"""What is left of a secret after a cut."""

import pytest

from stead.builtins.base import window
from stead.core.text import clip, dumps
from stead.tools.secrets import Mask

TOKEN = "sk-0123456789abcdefghij"


@pytest.mark.parametrize("spell", [str, lambda text: dumps([text])])
@pytest.mark.parametrize("kept", range(12, len(TOKEN)))
def test_long_piece_at_a_cut_is_masked(spell, kept):
    mask, text, lost = Mask([TOKEN]), f"a {TOKEN} b", len(TOKEN) - kept

    assert mask(spell(clip(text, kept + 3))) == spell("a [secret]…")
    assert "a [secret]" in mask(spell(window(text, 0, kept + 2)))
    assert mask(spell(window(text, lost + 2, 99))) == spell("[secret] b")
    assert mask(spell(f"URL: x\n\n{TOKEN[lost:]}")) == spell("URL: x\n\n[secret]")


def test_text_that_only_starts_like_a_secret_stays():
    text = "See https://hooks.example.com/help. " * 50_000
    assert Mask(["https://hooks.example.com/T0/s3cret"])(text) == text
