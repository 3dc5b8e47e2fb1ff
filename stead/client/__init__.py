"""The REST API from Python, and the records that it returns."""

from stead.client.clients import AsyncClient, Client
from stead.client.stream import Delta, Narration, Reset
from stead.core.chat import IssuedToken
from stead.core.consent import Consent
from stead.core.incidents import LedgerEffect, Pause
from stead.core.records import Event, Review, Run, RunFile
from stead.core.slack import SlackLink
from stead.core.triggers import InboundDelivery, ScheduleInfo

__all__ = [
    "AsyncClient",
    "Client",
    "Consent",
    "Delta",
    "Event",
    "InboundDelivery",
    "IssuedToken",
    "LedgerEffect",
    "Narration",
    "Pause",
    "Reset",
    "Review",
    "Run",
    "RunFile",
    "ScheduleInfo",
    "SlackLink",
]
