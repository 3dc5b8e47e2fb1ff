"""The scripted reviewer and user of one trial."""

from typing import Any

from stead.core.records import Ruling
from stead.evals.cases import Case, ScriptedRuling
from stead.evals.matching import mismatch, without


class People:
    def __init__(self, case: Case) -> None:
        self._ignored = case.ignore_arguments
        self._replayed = case.recording is not None
        self._left = [
            *case.reviews,
            *(ScriptedRuling(verdict="answer", kind="question", text=text) for text in case.answers),
        ]

    def ruling(self, review: dict[str, Any]) -> dict[str, Any] | None:
        """The first unused ruling that fits this review."""
        fitting = [ruling for ruling in self._left if self._is_for(ruling, review)]
        exact = [ruling for ruling in fitting if self._when(ruling.when, review["arguments"])]
        # A model may spell the recorded arguments another way. If they do differ, that is reported as a departure.
        if (found := next(iter(exact or (fitting if self._replayed else ())), None)) is None:
            return None
        if not found.repeat:
            self._left.remove(found)
        return found.model_dump(mode="json", include=set(Ruling.model_fields), exclude_defaults=True)

    def _is_for(self, ruling: ScriptedRuling, review: dict[str, Any]) -> bool:
        kinds = {"answer": ["question"], "happened": ["outcome"], "not_happened": ["outcome"]}
        # More money is granted only by name.
        allowed = [ruling.kind] if ruling.kind else kinds.get(ruling.verdict, ["call", "plan"])
        return review["kind"] in allowed and ruling.tool in (None, review["tool"])

    def _when(self, pattern: Any, arguments: dict[str, Any] | None) -> bool:
        if isinstance(pattern, dict) and isinstance(pattern.get("$exactly"), dict) and arguments is not None:
            return without(pattern["$exactly"], self._ignored) == without(arguments, self._ignored)
        return pattern is None or mismatch(pattern, arguments) is None

    def never_asked(self) -> list[str]:
        """A ruling that was not needed may mean that a gate has gone."""
        unused = [ruling.verdict for ruling in self._left if not ruling.repeat and ruling.verdict != "answer"]
        return [f"The case's `reviews` has a `{verdict}` that was never asked for." for verdict in unused]
