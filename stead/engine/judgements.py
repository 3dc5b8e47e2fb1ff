"""What the gate can say of a call."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from stead.core.ask import Deciders
from stead.core.ledger import Entry
from stead.core.origins import Source
from stead.core.vouching.rule import Vouched
from stead.tools.bound_tool import Parsed
from stead.tools.results import Rendered


@dataclass(frozen=True)
class Refusal:
    """The call cannot run. The model gets this error."""

    kind: str
    message: str
    source: Source | None = None
    """Where the message came from, if it is untrusted."""


@dataclass(frozen=True)
class ReviewTerms:
    """Who decides a review, and after how many seconds it expires and reminds them."""

    deciders: Deciders
    timeout: float | None = None
    remind: float | None = None


@dataclass(frozen=True)
class NeedsReview:
    """A person must approve the call. `content` has what its review shows."""

    content: dict[str, Any]
    parsed: Parsed
    terms: ReviewTerms


@dataclass(frozen=True)
class Allow:
    parsed: Parsed
    waived: str | None = None
    """Why a person would have been asked, had the tool's author not said otherwise."""
    effects_seen: int | None = None
    """How many writes an approval rule was shown."""
    earlier_effects_seen: int = 0
    vouched: Sequence[Vouched] = ()
    """The values that spared a tainted call its review."""


@dataclass(frozen=True)
class Repeat:
    """The write has just been made, with this result."""

    earlier: Entry
    result: Rendered | None
    latest_id: str
    """The run's latest write: `earlier`, or the last of the batch that `earlier` was in."""


Judgement = Refusal | NeedsReview | Allow | Repeat
