"""Who must approve a call: as a tool's author says it, and as a review holds it."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import BeforeValidator, Field

from stead.core.budget import Duration, to_seconds
from stead.core.errors import DefinitionError
from stead.core.options import Flag, WholeNumber, exactly, must_be, option_problem, requiring
from stead.core.records import Review

MAX_COUNT = 20

_Group = Annotated[str, requiring(lambda name: isinstance(name, str) and name.strip())]
_Seconds = Annotated[Duration, Field(gt=0, le=365 * 86_400), exactly(int, float), BeforeValidator(to_seconds)]


@dataclass(frozen=True, kw_only=True)
class Ask:
    """As a tool's `approval`, or returned by its rule: the call asks, and these people decide."""

    group: Annotated[_Group | None, must_be("the name of one group")] = None
    """Only its members may decide. By default, the tool's `reviewers`."""
    count: Annotated[WholeNumber, Field(ge=1, le=MAX_COUNT), must_be(f"a whole number from 1 to {MAX_COUNT}")] = 1
    """So many different people or keys must approve the same arguments."""
    user: Flag = False
    """The conversation's own user confirms, and not staff."""
    timeout: Annotated[_Seconds | None, must_be("more than 0 seconds and at most a year")] = None
    """When the review expires. By default, after the agent's `review_timeout`."""
    remind: Annotated[_Seconds | None, must_be("more than 0 seconds and at most a year")] = None
    """When a `review.reminder` goes out, if the review is still open."""
    escalate_to: Annotated[_Group | None, must_be("the name of one group")] = None
    """A group that may decide too, from the reminder on."""
    why: Annotated[str | None, must_be("text")] = None
    """What the review gives as the reason for asking."""

    def __post_init__(self) -> None:
        if problem := option_problem(Ask, vars(self)) or self._contradiction():
            raise DefinitionError(f"Ask: {problem}.")

    def _contradiction(self) -> str | None:
        if self.user and (self.group or self.count > 1):
            return "`user=True` asks the conversation's one user, so it takes no `group` or `count`"
        if self.escalate_to and self.remind is None:
            return "`escalate_to` needs `remind`, which says after how many seconds that group may decide"
        if self.remind and self.timeout and to_seconds(self.remind) >= to_seconds(self.timeout):
            return "`remind` must be less than `timeout`"
        return None


@dataclass(frozen=True)
class Deciders:
    """Who may decide a review, and how many must approve it. The fields are those of `Review`."""

    reviewers: str | None = None
    four_eyes: bool = False
    count: int = 1
    user: bool = False
    escalate_to: str | None = None

    @classmethod
    def of_ask(cls, ask: Ask, reviewers: str | None, four_eyes: bool) -> "Deciders":
        """Combine an `Ask` with its tool's own options, which are about staff."""
        if ask.user:
            return cls(user=True, escalate_to=ask.escalate_to)
        return cls(ask.group or reviewers or None, four_eyes, ask.count, escalate_to=ask.escalate_to)

    @classmethod
    def of_review(cls, review: Review) -> "Deciders":
        """Who could decide this review, as it stands."""
        return cls(review.reviewers or None, review.four_eyes, review.count, review.user, review.escalated_to)

    def satisfy(self, wanted: "Deciders") -> bool:
        """Whether an approval by these is as good as one by those who are `wanted`."""
        if self.user != wanted.user or self.count < wanted.count or self.four_eyes < wanted.four_eyes:
            return False
        if wanted.reviewers is None and not wanted.user:
            return True
        return self.reviewers == wanted.reviewers and self.escalate_to in (None, wanted.escalate_to)
