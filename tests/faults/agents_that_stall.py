"""The chaos agent, on a worker that stops each write for good at the boundary that its token names."""

import asyncio
import os
from pathlib import Path

from chaos.agents import agent as agent
from stead.activities import call_tool, ledger, writes


def stall(owner, name, token_of, *, before=None, after=None):
    real = getattr(owner, name)

    async def stop_at(boundary, arguments):
        token = token_of(*arguments)["token"]
        if token.partition(".")[0] == boundary:
            (Path(os.environ["STALLED"]) / token).touch()
            await asyncio.Event().wait()

    async def stalling(*arguments, **options):
        await stop_at(before, arguments)
        result = await real(*arguments, **options)
        await stop_at(after, arguments)
        return result

    setattr(owner, name, stalling)


stall(writes, "intend", lambda tx, call, *_: call.arguments, after="intent_uncommitted")
stall(ledger, "drive", lambda services, entry, *_: entry.arguments, before="intent_recorded")
stall(ledger._Driver, "_attempt", lambda driver: driver._entry.arguments, before="attempt_claimed")
stall(ledger._Driver, "_record", lambda driver, *_: driver._entry.arguments, before="sent", after="outcome_recorded")
stall(ledger, "_apply", lambda tx, entry, *_: entry.arguments, after="outcome_uncommitted")
stall(call_tool, "_write", lambda services, found, *_: found.call.arguments, after="result_recorded")
