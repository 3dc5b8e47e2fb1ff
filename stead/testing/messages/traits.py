"""The rules that differ from one model to the next."""

import re
from dataclasses import dataclass

MAX_OUTPUT_TOKENS = 128_000

_ID = re.compile(r"claude-(opus|sonnet|haiku|fable|mythos)-(\d+)(?:-(\d{1,2})(?!\d))?")
_CACHE_MINIMUMS = {
    ("opus", (4, 5)): 4096,
    ("opus", (4, 6)): 4096,
    ("opus", (4, 7)): 2048,
    ("opus", (4, 8)): 1024,
    ("sonnet", (4, 6)): 1024,
    ("sonnet", (5, 0)): 1024,
    ("haiku", (4, 5)): 4096,
}


@dataclass(frozen=True)
class Traits:
    line: str
    version: tuple[int, int]

    @classmethod
    def of(cls, model: str) -> "Traits":
        """The traits of a model's id. An unknown one gets those of the newest model, which are the strictest."""
        found = _ID.search(model)
        if found is None:
            return cls("opus", (5, 6))
        line, major, minor = found.groups()
        return cls(line, (int(major), int(minor or 0)))

    @property
    def cache_minimum(self) -> int:
        return _CACHE_MINIMUMS.get((self.line, self.version), 512)

    @property
    def context_window(self) -> int:
        return 1_000_000 if self.version >= (4, 6) else 200_000

    @property
    def efforts(self) -> tuple[str, ...]:
        if self.version >= (4, 7):
            return ("low", "medium", "high", "xhigh", "max")
        if self.version == (4, 6):
            return ("low", "medium", "high", "max")
        if (self.line, self.version) == ("opus", (4, 5)):
            return ("low", "medium", "high")
        return ()

    @property
    def binds_thinking(self) -> bool:
        if self.line in ("fable", "mythos"):
            return self.version >= (5, 1)
        return self.version >= (5, 5)

    @property
    def takes_forced_tools(self) -> bool:
        return not self.binds_thinking

    @property
    def takes_prefill(self) -> bool:
        return self.version < (4, 6)

    @property
    def takes_system_messages(self) -> bool:
        return (self.line, self.version) != ("sonnet", (5, 0))

    @property
    def takes_unknown_keywords(self) -> bool:
        return self.version < (5, 6)

    @property
    def thinking_types(self) -> tuple[str, ...]:
        if (self.line, self.version) == ("sonnet", (5, 5)):
            return ("adaptive", "between_tools")
        if self.line in ("fable", "mythos") or (self.line != "haiku" and self.version >= (5, 5)):
            return ("adaptive",)
        if self.version >= (4, 7):
            return ("adaptive", "disabled")
        if self.version == (4, 6):
            return ("adaptive", "enabled", "disabled")
        return ("enabled", "disabled")
