"""The agent loop."""

import asyncio
from typing import Any

from temporalio import workflow

from stead.core.protocol import (
    AGENT_RUN,
    DECIDE,
    READS_AT_ONCE,
    CallRef,
    Child,
    End,
    PlannedCall,
    RunState,
    StepRef,
    StopRef,
    Wait,
)
from stead.workflows import activities, display
from stead.workflows.children import run_child
from stead.workflows.clock import Clock
from stead.workflows.tasks import Tasks
from stead.workflows.waits import Waits


@workflow.defn(name=AGENT_RUN)
class AgentRun:
    @workflow.init
    def __init__(self, state: RunState) -> None:
        self._state = state
        self._tasks = Tasks()
        self._waits = Waits(state, self._tasks)
        self._clock = Clock(state, paused=self._clock_stands_still)
        self._counts_overlap = False
        self._acting = 0
        self._children = 0
        self._in_background: list[asyncio.Task[None]] = []
        self._last_step = state.step + state.steps_per_history
        self._stopped = False

    @workflow.run
    async def run(self, state: RunState) -> End:
        loop = self._tasks.start(self._loop())
        self._tasks.start(self._waits.take_signals())
        self._tasks.start(self._clock.keep())
        try:
            await workflow.wait_condition(lambda: loop.done() or self._must_stop() or self._should_continue_as_new())
            reason = self._stop_reason()
        except asyncio.CancelledError:
            reason = "cancelled"
        end = None
        if loop.done() and not self._tasks.failed:
            end = loop.result()
        continues_as_new = end is None and reason is None and not self._must_stop()
        self._clock.pause()
        self._tasks.cancel()
        if continues_as_new:
            workflow.continue_as_new(state)
        return self._report(end or await activities.end_run(StopRef(state.run_id, reason, events=state.events)))

    async def _loop(self) -> End | None:
        """Decide, gate, act, observe. Returns no ending when the run has to stop, or to move to a new history."""
        state = self._state
        while not (self._stopped or state.step >= self._last_step or workflow.info().is_continue_as_new_suggested()):
            # Decide: the model observes the last step's results, and asks for calls or answers.
            left = self._clock.left
            turn = await activities.call_model(state, StepRef(state.run_id, state.step, left <= 0, left, state.seconds))
            if turn.end:
                return turn.end
            self._stopped |= turn.stopped
            state.seconds = turn.seconds or state.seconds
            self._waits.show(turn)

            # Gate: the step's reviews are open together, each under its own timer.
            for wait in (turn.wait, *(call.wait for call in turn.calls)):
                self._waits.watch(wait)
            await self._waits.settled(turn.wait)

            # Act: reads that follow one another run together, and everything else in the order asked.
            for batch in _batches(turn.calls):
                await asyncio.gather(*(self._act(turn.step, call, call.wait) for call in batch))
            # A call that is pending has let those after it begin. The step ends when it has its result too.
            while self._in_background:
                await self._in_background.pop()
            state.step = turn.step + 1
        return None

    async def _act(self, step: int, call: PlannedCall, wait: Wait | None) -> None:
        """Carry out one call, through every wait and sub-agent. One that is pending goes on in the background."""
        tries = 0
        while not self._stopped:
            await self._waits.settled(wait)
            self._acting += 1
            self._notice_overlap()
            ref = CallRef(self._state.run_id, step, call.index, self._clock.left)
            report = None
            if call.quick:
                call.quick = False
                report = await activities.quick_read(self._state, ref, call)
            report = report or await activities.call_tool(self._state, ref, call)
            if report.child:
                tries += 1
                await self._delegate(report.child, tries)
            self._acting -= 1
            self._stopped |= report.stopped
            # A call comes back with a review when its preview has changed, or when its outcome is unknown.
            wait = report.wait
            if wait is None and report.child is None:
                return
            self._waits.watch(wait)
            self._notice_overlap()
            if report.in_background:
                self._in_background.append(self._tasks.start(self._act(step, call, wait)))
                return

    async def _delegate(self, child: Child, tries: int) -> None:
        """Run a sub-agent, and add its working time to ours. Our clock pauses: the child's leaves out its waits."""
        state = self._state
        self._children += 1
        self._notice_overlap()
        self._clock.pause()
        before = state.seconds_used
        used = await run_child(child, state, tries)
        state.seconds_used = max(state.seconds_used, before + used)
        self._children -= 1

    def _waits_for_others(self) -> bool:
        return self._waits.waiting or self._children > 0

    def _is_at_work(self) -> bool:
        return self._acting > self._children

    def _clock_stands_still(self) -> bool:
        """The clock stops for a wait or a sub-agent, but not while a call of the run's own is at work."""
        return self._waits_for_others() and not (self._counts_overlap and self._is_at_work())

    def _notice_overlap(self) -> None:
        """Keep the clock running if a call is at work while the run also waits.

        The patch marker is written only once it matters, so that a released worker can still replay most runs.
        """
        if self._waits_for_others() and self._is_at_work():
            self._counts_overlap = workflow.patched("clock-runs-while-calls-work")

    @workflow.signal(name=DECIDE, description='{"review_id": "…", "verdict": "approve", "by": "your name"}')
    def decide(self, *payloads: Any) -> None:
        self._waits.receive(payloads)

    def _must_stop(self) -> bool:
        return self._stopped or self._waits.stopped or self._stop_reason() is not None

    def _stop_reason(self) -> str | None:
        """Why the workflow itself stops the run. Every other reason is already in the record."""
        if self._tasks.failed:
            return "internal_error"
        if self._clock.run_out and not self._state.asks_for_time:
            return "budget_exhausted"
        return None

    def _should_continue_as_new(self) -> bool:
        """Whether to move to a new history in the middle of a wait, since signals or polls alone can fill one.

        The new one finds the step, its waits and their deadlines in the record.
        """
        if self._acting or not self._waits.waiting:
            return False
        return self._waits.polls_fill_history or workflow.info().is_continue_as_new_suggested()

    def _report(self, end: End) -> End:
        display.ended(end)
        end.seconds = self._state.seconds_used if workflow.info().parent else 0.0
        if end.reason == "cancelled" and workflow.cancellation_reason() is not None:
            raise asyncio.CancelledError
        return end


def _batches(calls: list[PlannedCall]) -> list[list[PlannedCall]]:
    """Group the calls, in order, into batches that run together: up to 20 independent reads, or any other call."""
    batches: list[list[PlannedCall]] = []
    for call in calls:
        if batches and _can_join(batches[-1], call):
            batches[-1].append(call)
        else:
            batches.append([call])
    return batches


def _can_join(batch: list[PlannedCall], call: PlannedCall) -> bool:
    if not call.read or len(batch) >= READS_AT_ONCE:
        return False
    return all(other.read and other.index not in call.needs for other in batch)
