import asyncio
import contextlib

from stead import background


async def test_job_that_swallows_a_cancellation_still_stops_with_its_block():
    turns = []

    async def job():
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.sleep(600)
        try:
            await asyncio.sleep(600)
        finally:
            turns.append("stopped")

    async with background.running(job()):
        await asyncio.sleep(0)

    assert turns == ["stopped"]
