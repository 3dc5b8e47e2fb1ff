"""Interleaves a trial's runs, faults and deploys."""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping, Sequence

from chaos.cluster import Process
from chaos.faults import Fault
from chaos.people import LIVE, People, Story

RUNS_AT_ONCE = 50
FAULTS_AT_ONCE = 3


class Schedule:
    def __init__(
        self,
        people: People,
        workers: Sequence[Process],
        strike: Callable[[Fault], Awaitable[None]],
        say: Callable[[str], None],
    ) -> None:
        self._people = people
        self._workers = workers
        self._strike = strike
        self._say = say
        self._seats = asyncio.Semaphore(RUNS_AT_ONCE)
        self._lanes = asyncio.Semaphore(FAULTS_AT_ONCE)
        self._victims: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._tasks = asyncio.TaskGroup()

    async def play(self, stories: list[Story], faults: list[Fault], of_deploys: Mapping[int, list[Story]]) -> None:
        """Start each fault after its share of the runs, so that none strikes an idle system, and await them all."""
        began = time.monotonic()
        async with self._tasks:
            if not faults:
                await self._start(stories)
            pending = list(faults)
            for number in range(len(faults)):
                await self._lanes.acquire()
                fault = await self._take_next(pending)
                first = len(stories) * number // len(faults)
                last = len(stories) * (number + 1) // len(faults)
                await self._start(stories[first:last])
                seconds = time.monotonic() - began
                self._say(f"{seconds:.0f} s, fault {number + 1} of {len(faults)}: {fault.kind}, {fault.victim}")
                self._tasks.create_task(self._harm(fault, of_deploys))

    async def _take_next(self, pending: list[Fault]) -> Fault:
        """Take the first fault whose victim is free, or else wait for the first of all. Its victim is then locked."""
        fault = next((fault for fault in pending if not self._victims[fault.victim].locked()), pending[0])
        pending.remove(fault)
        await self._victims[fault.victim].acquire()
        return fault

    async def _start(self, stories: list[Story]) -> None:
        async def run(story: Story) -> None:
            await self._people.see_through(story)
            self._seats.release()

        for story in stories:
            await self._seats.acquire()
            self._tasks.create_task(run(story))

    async def _harm(self, fault: Fault, of_deploys: Mapping[int, list[Story]]) -> None:
        if fault.kind == "deploy":
            await self._deploy(fault, of_deploys[fault.release])
        else:
            if not fault.is_aimed:
                await asyncio.sleep(fault.seconds % 1)
            await self._strike(fault)
        self._victims[fault.victim].release()
        self._lanes.release()

    async def _deploy(self, fault: Fault, stories: list[Story]) -> None:
        """Replace the workers one by one. Two runs wait across it, and a third starts on the first new worker."""
        *held, added = stories
        for story in held:
            story.on_hold = True
        await self._start(held)
        while not all(map(_has_halted, held)):
            await asyncio.sleep(0.2)

        fault.began = time.time()
        for worker in self._workers:
            async with self._victims[worker.title]:
                worker.set_variable("CHAOS_RELEASE", str(fault.release))
                await self._strike(Fault("drain_worker", worker.title, seconds=0))
            if worker is self._workers[0]:
                await self._start([added])
        fault.ended = time.time()
        for story in held:
            story.on_hold = False


def _has_halted(story: Story) -> bool:
    """Whether the run waits for its reviewer, or has ended."""
    return story.run is not None and (bool(story.run["reviews"]) or story.run["status"] not in LIVE)
