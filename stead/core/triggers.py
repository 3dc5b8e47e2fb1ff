"""Schedules and inbound webhooks, as workers publish them and as people see them."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

Verifier = Literal["github", "stripe", "slack", "standard", "bearer"]
DeliveryStatus = Literal["pending", "waiting", "handled", "failed"]
OnConflict = Literal["queue", "join", "message"]


class ScheduleCard(BaseModel):
    name: str
    tenant: str
    cron: str
    timezone: str
    goal: str
    input: Any = None


class InboundCard(BaseModel):
    name: str
    tenant: str
    verify: Verifier
    secret: str


class TriggerCards(BaseModel):
    """What a worker publishes about an agent's triggers, so that the API needs none of their code."""

    schedules: list[ScheduleCard] = []
    inbounds: list[InboundCard] = []


class ScheduleInfo(ScheduleCard):
    """A schedule that is in force."""

    agent: str
    next_times: list[datetime] = Field(description="Its next five firings, in UTC. Empty while it is paused.")
    paused: bool = Field(description="Someone has paused it in Temporal.")
    last_run_id: str | None
    problem: str | None = Field(description="Why its latest firing has started no run.")
    changed_at: datetime = Field(description="When a deploy made it, or last changed it.")


class InboundDelivery(BaseModel):
    """One request to an inbound webhook, and what became of it."""

    id: str
    tenant: str
    agent: str
    inbound: str = Field(description="The webhook's name.")
    event_id: str = Field(description="The sender's id for it, or else a hash of its body.")
    status: DeliveryStatus
    attempts: int = Field(description="How often the handler has been called.")
    error: str | None = Field(description="Why it has failed, or waits.")
    run_id: str | None = Field(description="The run that it started, joined, was sent to or called back.")
    erased: bool
    created_at: datetime
    finished_at: datetime | None
    headers: dict[str, str] | None = Field(default=None, description="Not in lists.")
    body: str | None = Field(default=None, description="Read as UTF-8. Not in lists.")
