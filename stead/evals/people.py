"""The scripted reviewer and user of one trial."""

from typing import Any

from stead.core.records import Ruling
from stead.evals.cases import Case, ScriptedRuling
from stead.evals.matching import mismatch, without

_KINDS_BY_VERDICT = {"answer": ["question"], "happened": ["outcome"], "not_happened": ["outcome"]}


class ScriptedPeople:
    def __init__(self, case: Case) -> None:
        self._ignored = case.ignore_arguments
        self._replayed = case.recording is not None
        self._unused = [
            *case.reviews,
            *(ScriptedRuling(verdict="answer", kind="question", text=text) for text in case.answers),
        ]

    def ruling(self, review: dict[str, Any]) -> dict[str, Any] | None:
        """Take the first unused ruling that fits this review."""
        fitting = [ruling for ruling in self._unused if self._is_for(ruling, review)]
        exact = [ruling for ruling in fitting if self._arguments_fit(ruling.when, review["arguments"])]
        if exact:
            found = exact[0]
        elif fitting and self._replayed:
            # A model may spell the recorded arguments another way. If they do differ, that is reported as a departure.
            found = fitting[0]
        else:
            return None
        if not found.repeat:
            self._unused.remove(found)
        return found.model_dump(mode="json", include=set(Ruling.model_fields), exclude_defaults=True)

    def _is_for(self, ruling: ScriptedRuling, review: dict[str, Any]) -> bool:
        # A budget review is not among the defaults: only a ruling that names that kind grants more money.
        allowed = _KINDS_BY_VERDICT.get(ruling.verdict, ["call", "plan"])
        if ruling.kind:
            allowed = [ruling.kind]
        return review["kind"] in allowed and ruling.tool in (None, review["tool"])

    def _arguments_fit(self, pattern: Any, arguments: dict[str, Any] | None) -> bool:
        if isinstance(pattern, dict) and isinstance(pattern.get("$exactly"), dict) and arguments is not None:
            return without(pattern["$exactly"], self._ignored) == without(arguments, self._ignored)
        return pattern is None or mismatch(pattern, arguments) is None

    def never_asked(self) -> list[str]:
        """Report each ruling that no review needed, since that may mean that a gate has gone."""
        unused = [ruling.verdict for ruling in self._unused if not ruling.repeat and ruling.verdict != "answer"]
        return [f"The case's `reviews` has a `{verdict}` that was never asked for." for verdict in unused]
