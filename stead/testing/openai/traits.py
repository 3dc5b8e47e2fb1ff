"""The rules that differ from one model to the next. A name that is not OpenAI's or Gemini's gets the common ones."""

import re
from dataclasses import dataclass

_GPT = re.compile(r"gpt-(\d+)(?:\.(\d+))?")
_O_SERIES = re.compile(r"o\d(-|$)")
_GEMINI = re.compile(r"(?:^|/)gemini-(\d*)")


@dataclass(frozen=True)
class Traits:
    model: str

    @property
    def gpt_version(self) -> tuple[int, int]:
        found = _GPT.match(self.model)
        if found is None:
            return (0, 0)
        return (int(found[1]), int(found[2] or 0))

    @property
    def reasons(self) -> bool:
        """Whether it is one of OpenAI's reasoning models."""
        return bool(_O_SERIES.match(self.model)) or (self.gpt_version >= (5, 0) and "-chat" not in self.model)

    @property
    def takes_effort(self) -> bool:
        return not (0, 0) < self.gpt_version < (5, 0)

    @property
    def default_effort(self) -> str:
        if self.reasons and not (5, 1) <= self.gpt_version <= (5, 4):
            return "medium"
        return "none"

    @property
    def takes_instructions(self) -> bool:
        return not self.model.startswith("o1-mini")

    @property
    def reports_cache_writes(self) -> bool:
        return self.gpt_version >= (5, 6)

    @property
    def is_gemini(self) -> bool:
        return bool(_GEMINI.search(self.model))

    @property
    def needs_thought_signatures(self) -> bool:
        found = _GEMINI.search(self.model)
        return found is not None and found[1] not in ("1", "2")
