"""Finds what vouches for each of a call's targets, and for each link and address in its other arguments."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from itertools import islice
from typing import Any

from stead.core.origins import Origin, PastCall
from stead.core.records import UnvouchedValue
from stead.core.text import clip, dumps, visible
from stead.core.vouching import tokens, values
from stead.core.vouching.echoes import ModelWords
from stead.core.vouching.tokens import TrustedText
from stead.core.vouching.values import LONGEST_VALUE, Leaf

MOST_VALUES = 100
MOST_CHARACTERS = 200_000
"""Of a call's arguments."""
_NAMED_IN_WORDS = 3


@dataclass(frozen=True)
class Vouched:
    path: str
    value: str
    origin: Origin


@dataclass(frozen=True)
class Finding:
    """A call runs unattended only if there is no `objection`."""

    objection: str | None = None
    vouched: list[Vouched] = field(default_factory=list)
    unvouched: list[UnvouchedValue] = field(default_factory=list)


class Witness:
    """One origin, and which values it stands for."""

    def __init__(self, origin: Origin) -> None:
        self.origin = origin
        self.is_exact = origin.kind in ("field", "approval")
        self.words = ModelWords(origin.arguments) if origin.kind in ("result", "field") else None

    @cached_property
    def text(self) -> TrustedText:
        if self.origin.kind == "result":
            return TrustedText([each for text in self.origin.texts for each in values.texts_in(text)])
        return TrustedText(self.origin.texts)

    def holds(self, value: str) -> bool:
        return value in self.origin.texts if self.is_exact else self.text.holds(value)


class Vouchers:
    """The origins that can vouch, oldest first, and every call that the model has made."""

    def __init__(self, origins: Sequence[Origin], calls: Sequence[PastCall]) -> None:
        self._witnesses = [Witness(origin) for origin in origins if origin.kind not in ("context", "untrusted")]
        self._calls = [(call.at, ModelWords(call.arguments)) for call in calls]

    def of(self, value: str) -> Origin | None:
        if len(value) > LONGEST_VALUE:
            return None
        holders = [witness for witness in self._witnesses if witness.holds(value)]
        if from_a_person := next((witness for witness in holders if witness.words is None), None):
            return from_a_person.origin
        # Only the first result counts. If that was an echo, the model had the value before any tool did.
        if holders and not self._is_echo(holders[0], value):
            return holders[0].origin
        return None

    def _is_echo(self, witness: Witness, value: str) -> bool:
        assert witness.words
        if witness.words.make_up(value) or self._was_given_to_a_tool(value, witness.origin.at):
            return True
        return witness.words.name_the_host(value) and not self._knows(tokens.host_of(value))

    def _was_given_to_a_tool(self, value: str, by: datetime | None) -> bool:
        return any(words.hold(value) for at, words in self._calls if by is None or at <= by)

    def _knows(self, host: str) -> bool:
        """Whether a host stood in trusted text before the model gave it to any tool."""
        for witness in self._witnesses:
            if not witness.is_exact and witness.text.mentions(host) and host in witness.text.hosts:
                words = witness.words
                if words is None or not (words.make_up(host) or self._was_given_to_a_tool(host, witness.origin.at)):
                    return True
        return False


@dataclass(frozen=True)
class Declaration:
    """A tool's `targets`, and the names that its schema gives properties."""

    targets: Sequence[str]
    properties: set[str]

    def targets_in(self, arguments: dict[str, Any]) -> list[Leaf]:
        """The call's target values, and one more than `MOST_VALUES` at most."""
        found = (leaf for leaf in values.leaves(arguments) if values.is_target(leaf, self.targets, self.properties))
        return list(islice(found, MOST_VALUES + 1))


def examine(declared: Declaration, arguments: dict[str, Any], defaults: dict[str, Any], vouchers: Vouchers) -> Finding:
    """Judge a call's values. A default counts as a target, but its links are the author's own."""
    if len(dumps(arguments)) > MOST_CHARACTERS:
        return Finding(f"Its arguments have more than {MOST_CHARACTERS:,} characters, which is too long to check.")
    wanted = [(leaf.path, leaf.text) for leaf in declared.targets_in(defaults | arguments)]
    if not wanted:
        return Finding(f"It gives no target ({', '.join(declared.targets)}), so there is nothing to vouch for.")
    disguised = []
    for leaf in values.leaves(arguments):
        if not (leaf.is_under(declared.targets) or (leaf.is_key and leaf.text in declared.properties)):
            links, excerpt = tokens.links_in(leaf.text)
            wanted += [(leaf.path, link) for link in dict.fromkeys(links)]
            if excerpt:
                disguised.append((leaf.path, excerpt))
    if len(wanted) + len(disguised) > MOST_VALUES:
        return Finding(f"It has more than {MOST_VALUES} targets, links and addresses, which is too many to check.")

    origins = {value: vouchers.of(value) for value in dict.fromkeys(value for _, value in wanted)}
    vouched = [Vouched(path, value, origin) for path, value in wanted if (origin := origins[value])]
    missing = [(path, value) for path, value in wanted if origins[value] is None] + disguised
    unvouched = [UnvouchedValue(path=path, value=clip(value, LONGEST_VALUE)) for path, value in missing]
    return Finding(_in_words(unvouched), vouched, unvouched)


def _in_words(unvouched: Sequence[UnvouchedValue]) -> str | None:
    if not unvouched:
        return None
    named = [f"{dumps(clip(each.value, 100))} in {clip(each.path, 60)}" for each in unvouched[:_NAMED_IN_WORDS]]
    if more := len(unvouched) - len(named):
        named.append(f"{more} more")
    return visible(f"Nothing vouches for {', '.join(named)}.")
