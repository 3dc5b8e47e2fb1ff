"""What a conversation's own user is shown. Each field is named here, so that nothing new reaches them unasked."""

from datetime import datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, Field

from stead.core.records import Review, ReviewKind, ReviewStatus, Status, Verdict

SEQS_PER_RUN = 10**9
"""In a whole conversation, an event's `seq` is its own plus this much for each earlier run."""


class IssuedToken(BaseModel):
    """An end user's token for one conversation."""

    token: str = Field(repr=False, description="Shown this once.")
    expires_at: datetime


class UserReview(BaseModel):
    """A question for the user, or a call that they are to confirm."""

    id: str
    run_id: str
    kind: ReviewKind
    status: ReviewStatus
    summary: str
    tool: str | None
    arguments: dict[str, Any] | None
    preview: str | None
    link: str | None
    risk: str | None
    verdict: Verdict | None
    created_at: datetime
    expires_at: datetime

    @classmethod
    def of(cls, review: Review) -> Self:
        copied = {name: getattr(review, name) for name in cls.model_fields if name != "verdict"}
        verdict = review.decision.verdict if review.decision else None
        return cls(**copied, verdict=verdict)


class UserRun(BaseModel):
    """The run that got a user's message."""

    id: str
    conversation_id: str
    status: Status


class ConfirmationEvent(BaseModel):
    """The user is asked to confirm something, or that is settled. `review` is as it stands now."""

    seq: int
    type: Literal["confirmation"] = "confirmation"
    at: datetime
    review: UserReview


class TurnEndedEvent(BaseModel):
    """A run of the conversation has ended. A message starts the next."""

    seq: int
    type: Literal["turn_ended"] = "turn_ended"
    at: datetime
    status: Status
