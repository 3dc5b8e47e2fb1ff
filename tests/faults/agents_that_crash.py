"""Agents whose code takes the whole worker down, as a fault in a C library does."""

import os
import signal
import time

from stead import Agent, tool


def crash(*_):
    os.kill(os.getpid(), signal.SIGKILL)


@tool(effect="irreversible")
def shred(path: str) -> None:
    """Its preview crashes."""


shred.preview(crash)


@tool(effect="read")
def scan(path: str) -> None:
    """It crashes."""
    crash()


@tool(effect="read", timeout=200)
async def hog() -> None:
    """It blocks the event loop."""
    time.sleep(200)


agent = Agent(name=os.environ["CHAOS_AGENT"], model="claude-sonnet-5-5", instructions="Help.", tools=[shred, scan, hog])
