"""The chaos agent, on a worker that stops each write for good at the boundary that its token names."""

import asyncio
import os
from pathlib import Path

from chaos.agents import agent as agent
from stead.engine.calls import writes
from stead.engine.ledger import attempts, driver, entries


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


stall(entries, "intend", lambda services, tx, call, *_: call.arguments, after="intent_uncommitted")
stall(driver, "drive", lambda services, entry, *_: entry.arguments, before="intent_recorded")
stall(driver._Driver, "_attempt", lambda self: self._entry.arguments, before="attempt_claimed")
stall(driver._Driver, "_record", lambda self, *_: self._entry.arguments, before="sent", after="outcome_recorded")
stall(attempts, "apply", lambda tx, entry, *_: entry.arguments, after="outcome_uncommitted")
stall(writes, "_see_through", lambda services, run, call, *_: call.arguments, after="result_recorded")
