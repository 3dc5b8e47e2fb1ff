"""Finds what vouches for each of a call's targets, and for each link and address in its other arguments."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any

from stead.core.origins import Origin, PastCall
from stead.core.records import UnvouchedValue
from stead.core.text import clean, clip, dumps, visible
from stead.core.vouching import tokens, values
from stead.core.vouching.echoes import ModelWords, spell_together
from stead.core.vouching.shape import Shape
from stead.core.vouching.tokens import TrustedText
from stead.core.vouching.values import LONGEST_VALUE, Leaf

MOST_VALUES = 100
MOST_CHARACTERS = 200_000
"""Of a call's arguments."""
_MOST_HOSTS = 5
"""In one link of a result."""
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
        if self.is_exact:
            return value in self.origin.texts
        return self._may_mention(value) and self.text.holds(value)

    def names_host(self, host: str) -> bool:
        return self.origin.kind != "field" and self._may_mention(host) and host in self.text.hosts

    @cached_property
    def _lowered(self) -> str:
        return "\n".join(self.origin.texts).lower()

    def _may_mention(self, value: str) -> bool:
        """A quick look that spares most results their parsing. JSON escapes no ASCII letter or digit."""
        runs = re.finditer("[a-z0-9]+", value.lower().rpartition("://")[2])
        return all(run[0] in self._lowered for run in islice(runs, 4))


class Vouchers:
    """The origins that can vouch, oldest first, and every call that the model has made."""

    def __init__(self, origins: Sequence[Origin], calls: Sequence[PastCall]) -> None:
        self._witnesses = [Witness(origin) for origin in origins if origin.kind not in ("context", "untrusted")]
        self._calls = [(call, ModelWords(call.arguments)) for call in sorted(calls, key=lambda call: call.at)]

    def of(self, value: str) -> Origin | None:
        if len(value) > LONGEST_VALUE:
            return None
        for witness in self._witnesses:
            if witness.words is None and witness.holds(value):
                return witness.origin
        # Only the first result counts. If that was an echo, the model had the value before any tool did.
        first = next((witness for witness in self._witnesses if witness.words and witness.holds(value)), None)
        if first is None or self._is_echo(first, value):
            return None
        return first.origin

    def _is_echo(self, witness: Witness, value: str) -> bool:
        if self._came_from_the_model(witness, value):
            return True
        if not tokens.is_link(value):
            return False
        hosts = tokens.hosts_in(value)
        return len(hosts) > _MOST_HOSTS or any(self._model_chose(witness, host) for host in hosts)

    def _model_chose(self, witness: Witness, host: str) -> bool:
        """A tool may add a mailbox, a subdomain, a port or a path to what the model gave it, or had a write store."""
        assert witness.words
        writes = [words for call, words in self._before(witness) if not call.read]
        return any(
            (witness.words.make_up(domain) or spell_together(writes, domain)) and not self._knows(domain)
            for domain in tokens.domains_of(host)
        )

    def _came_from_the_model(self, witness: Witness, value: str) -> bool:
        if witness.words is None:
            return False
        return witness.words.make_up(value) or spell_together([words for _, words in self._before(witness)], value)

    def _before(self, witness: Witness) -> list[tuple[PastCall, ModelWords]]:
        recorded = witness.origin.at
        return [(call, words) for call, words in self._calls if recorded is None or call.at <= recorded]

    def _knows(self, host: str) -> bool:
        """Whether a person named a host, or a trusted tool did before the model gave it to any."""
        if any(witness.words is None and witness.names_host(host) for witness in self._witnesses):
            return True
        first = next((witness for witness in self._witnesses if witness.names_host(host)), None)
        return first is not None and not self._came_from_the_model(first, host)


class Declaration:
    """Which of a call's values a tool's `targets` mean."""

    def __init__(self, targets: Sequence[str], schema: dict[str, Any]) -> None:
        self.targets = targets
        self._schema = schema
        shape = Shape(schema)
        self._paths = [(name,) if shape.names((), name) else tuple(name.split(".")) for name in targets]
        self._on_the_way = {path[:depth] for path in self._paths for depth in range(len(path))}

    def not_in_schema(self) -> list[str]:
        shape = Shape(self._schema)
        return [name for name, path in zip(self.targets, self._paths, strict=True) if not shape.has(path)]

    def targets_in(self, arguments: dict[str, Any]) -> list[Leaf]:
        """The call's target values, and one more than `MOST_VALUES` at most."""
        return list(islice((leaf for leaf, is_target in self._sorted(arguments) if is_target), MOST_VALUES + 1))

    def others_in(self, arguments: dict[str, Any]) -> list[Leaf]:
        return [leaf for leaf, is_target in self._sorted(arguments) if not is_target]

    def _sorted(self, arguments: dict[str, Any]) -> Iterator[tuple[Leaf, bool]]:
        """A key is a value too, as in `{"ann@example.com": "write"}`, unless the schema names it in that place."""
        shape = Shape(self._schema)
        for leaf in values.leaves(arguments):
            if not (leaf.is_key and shape.names(leaf.names, leaf.text)):
                yield leaf, self._is_target(leaf.names, shape)

    def _is_target(self, names: tuple[str, ...], shape: Shape) -> bool:
        """So is what may stand for one: a scalar in place of the object that holds it, or an unknown key beside it."""
        for depth, name in enumerate(names):
            if names[: depth + 1] in self._paths or not shape.names(names[:depth], name):
                return True
            if names[: depth + 1] not in self._on_the_way:
                return False
        return True


def examine(declared: Declaration, arguments: dict[str, Any], defaults: dict[str, Any], vouchers: Vouchers) -> Finding:
    """Judge a call's values. A default counts as a target, but its links are the author's own."""
    if len(dumps(arguments)) > MOST_CHARACTERS:
        return Finding(f"Its arguments have more than {MOST_CHARACTERS:,} characters, which is too long to check.")
    wanted = [(leaf.path, leaf.text) for leaf in declared.targets_in(defaults | arguments)]
    if not wanted:
        return Finding(f"It gives no target ({', '.join(declared.targets)}), so there is nothing to vouch for.")
    disguised = []
    for leaf in declared.others_in(arguments):
        links, excerpt = tokens.links_in(leaf.text)
        wanted += [(leaf.path, link) for link in dict.fromkeys(links)]
        if excerpt:
            disguised.append((leaf.path, excerpt))
    if len(wanted) + len(disguised) > MOST_VALUES:
        return Finding(f"It has more than {MOST_VALUES} targets, links and addresses, which is too many to check.")

    origins = {value: vouchers.of(value) for value in dict.fromkeys(value for _, value in wanted)}
    vouched = [Vouched(path, value, origin) for path, value in wanted if (origin := origins[value])]
    missing = [(path, value) for path, value in wanted if origins[value] is None] + disguised
    unvouched = [UnvouchedValue(path=path, value=clean(clip(value, LONGEST_VALUE))) for path, value in missing]
    return Finding(_in_words(unvouched), vouched, unvouched)


def _in_words(unvouched: Sequence[UnvouchedValue]) -> str | None:
    if not unvouched:
        return None
    named = [f"{dumps(clip(each.value, 100))} in {clip(each.path, 60)}" for each in unvouched[:_NAMED_IN_WORDS]]
    if more := len(unvouched) - len(named):
        named.append(f"{more} more")
    return visible(f"Nothing vouches for {', '.join(named)}.")
