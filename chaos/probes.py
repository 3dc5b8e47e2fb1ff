"""Watches `/healthz` of the API and the workers, which answers as long as the process's event loop does."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass

import httpx2

from chaos.cluster import Process

_NOTED_SECONDS = 1.0


@dataclass
class Stall:
    """A time in which a process left a probe unanswered."""

    process: str
    began: float
    ended: float


async def watch(process: Process, http: httpx2.AsyncClient, stalls: list[Stall]) -> None:
    """Probe the process every second until cancelled, and note each slow answer. One that is down refuses at once."""
    while True:
        began = time.time()
        try:
            with suppress(httpx2.TransportError):
                await http.get(f"{process.url}/healthz", timeout=None)
        finally:
            if time.time() - began > _NOTED_SECONDS:
                stalls.append(Stall(process.title, began, time.time()))
        await asyncio.sleep(1)
