"""Pauses and the ledger's lines, as people and clients see them."""

from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from stead.core.records import Effect

PauseKind = Literal["agent", "tool"]


class Pause(BaseModel):
    """An agent or a tool of which nothing new starts, or did not for a time."""

    id: str
    kind: PauseKind
    name: str
    tenant: str | None = Field(default=None, description="Null for every tenant.")
    reason: str | None = None
    paused_at: datetime
    paused_by: str
    paused_by_key_id: str
    unpaused_at: datetime | None = None
    unpaused_by: str | None = None
    unpaused_by_key_id: str | None = None


class LedgerEffect(Effect):
    """One write, with when it was made, for whom, and who allowed it."""

    at: datetime = Field(description="When its intent was recorded, just before its first attempt.")
    tenant: str
    agent: str
    business_id: str | None = None
    approvers: list[str] = Field(default=[], description="Who approved the arguments that it ran with.")
