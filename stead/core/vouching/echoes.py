"""Tells whether a value in a tool's result is only the model's own words, handed back."""

import codecs
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from stead.core.vouching import spellings, tokens
from stead.core.vouching.values import leaves

_PIECE = re.compile(r"[^\W_]+")
_FRAME = re.compile(r"^(?:[a-z][a-z0-9+.-]{0,30}://|mailto:)?(?:www\.)?", re.IGNORECASE)
_SHORT = 6
"""A value with fewer letters and digits is inside many a text by chance."""
_RUN = 4
_SHARE = 2 / 3
_MOST_CHARACTERS = 100_000
_MOST_MIXED = 100


def _pieces(text: str) -> list[str]:
    """The runs of letters and digits. Punctuation, case and accents are how a value is respelled."""
    return _PIECE.findall(spellings.plain(text).casefold())


def _pieces_of_value(value: str) -> list[str]:
    return _pieces(_FRAME.sub("", value, count=1))


def _runs(text: str) -> list[str]:
    return [text[start : start + _RUN] for start in range(len(text) - _RUN + 1)]


class ModelWords:
    """The arguments of one call, in each spelling that a tool might turn them into."""

    def __init__(self, arguments: dict[str, Any]) -> None:
        self._arguments = arguments

    @cached_property
    def _texts(self) -> list[str]:
        found = sorted(leaves(self._arguments), key=lambda leaf: leaf.is_key)  # So that the values stand side by side.
        return [leaf.text for leaf in found if leaf.names or not leaf.is_key]

    @cached_property
    def _spellings(self) -> list[str]:
        text = spellings.plain(" ".join(self._texts))
        once = spellings.decoded(text)
        return [text, once, spellings.decoded(once), text[::-1], codecs.encode(text, "rot13"), spellings.as_latin(text)]

    @cached_property
    def _all_pieces(self) -> list[list[str]]:
        found = [_pieces(spelling) for spelling in self._spellings]
        return [*found, [piece for piece in found[0] if piece not in ("at", "dot")]]

    @cached_property
    def _letters(self) -> str:
        return " ".join("".join(pieces) for pieces in self._all_pieces)

    @cached_property
    def as_written(self) -> str:
        return "".join(self._all_pieces[0])

    @cached_property
    def _short_words(self) -> set[str]:
        text, decoded, *_, latin = self._spellings
        words = [*self._texts, *tokens.tokens(f"{text} {decoded} {latin}")]
        return {"".join(_pieces(word)).lstrip("0") for word in set(words) if len(word) < 100}

    @cached_property
    def _piece_set(self) -> set[str]:
        return {piece.lstrip("0") for pieces in self._all_pieces for piece in pieces}

    @cached_property
    def _run_set(self) -> set[str]:
        return set(_runs(self._letters))

    @cached_property
    def _mixed(self) -> list[str]:
        """If any piece mixes alphabets: all those in which a tool might replace look-alike letters."""
        foreign = [piece for piece in self._all_pieces[0] if not piece.isascii()]
        return foreign if any(re.search("[a-z]", piece) for piece in foreign) else []

    def hold(self, value: str) -> bool:
        """Whether the value is in them, in one stretch."""
        return self.hold_letters("".join(_pieces_of_value(value)))

    @cached_property
    def _may_hide_anything(self) -> bool:
        return spellings.first_escape(self._spellings[0]) is not None

    def hold_letters(self, letters: str) -> bool:
        if self._may_hide_anything:
            return True
        if len(letters) < _SHORT:
            return letters.lstrip("0") in self._short_words
        return letters in self._letters

    def make_up(self, value: str) -> bool:
        """Whether the tool that got them could have put the value together from them, in any order."""
        if sum(map(len, self._texts)) > _MOST_CHARACTERS or len(self._mixed) > _MOST_MIXED or self.hold(value):
            return True
        pieces = _pieces_of_value(value)
        if all(map(self._have, pieces)):
            return True
        if tokens.is_link(value):  # However short its host is, that decides who gets it.
            return False
        letters = "".join(pieces)
        shared = {
            at for start, run in enumerate(_runs(letters)) if run in self._run_set for at in range(start, start + _RUN)
        }
        return len(shared) >= len(letters) * _SHARE

    def _have(self, piece: str) -> bool:
        if piece.lstrip("0") in self._piece_set:
            return True
        if (len(piece) >= _RUN or not piece.isdigit()) and piece in self._letters:
            return True
        return any(_looks_like(mixed, piece) for mixed in self._mixed)


def spell_together(calls: Sequence[ModelWords], value: str) -> bool:
    """Whether one of these calls holds the value, or several in a row each hold a part."""
    letters = "".join(_pieces_of_value(value))
    if any(words.hold_letters(letters) for words in calls):
        return True
    return len(letters) >= _SHORT and letters in "".join(words.as_written for words in calls)


def _looks_like(mixed: str, piece: str) -> bool:
    return len(mixed) == len(piece) and all(a == b or not a.isascii() for a, b in zip(mixed, piece, strict=True))
