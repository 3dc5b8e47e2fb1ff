"""Runs work whose size a user, a tool or a model decides, away from the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

T = TypeVar("T")
Arguments = TypeVarTuple("Arguments")

# asyncio's own pool has a few threads for each core, so one tenant's large jobs would queue everyone's small ones.
_POOL = ThreadPoolExecutor(max_workers=64, thread_name_prefix="stead-work")


async def off_loop(function: Callable[[*Arguments], T], *arguments: *Arguments) -> T:
    """Call a function on a thread. It must end by itself: a thread cannot be interrupted."""
    return await asyncio.get_running_loop().run_in_executor(_POOL, function, *arguments)
