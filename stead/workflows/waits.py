"""The workflow's side of waits. Postgres settles a wait; signals and timers only say when to look."""

import json
from collections.abc import Sequence
from typing import Any

from temporalio import workflow

from stead.core.protocol import RawDecision, ReviewRef, ReviewReport, RunState, Turn, Wait
from stead.workflows import activities, display
from stead.workflows.tasks import Tasks

_LONGEST_SIGNAL = 200_000
_MOST_QUEUED = 1_000_000


class Waits:
    def __init__(self, state: RunState, tasks: Tasks) -> None:
        self._state = state
        self._tasks = tasks
        self._open: dict[str, Wait] = {}
        self._settled: set[str] = set()
        self._turn = Turn(state.step - 1)
        self._polls = 0
        self._polls_at_work = 0
        self.stopped = False

    @property
    def waiting(self) -> bool:
        return bool(self._open)

    @property
    def polls_fill_history(self) -> bool:
        """A poll adds about as much to the history as a step does."""
        return self._polls >= self._state.steps_per_history and not self._polls_at_work

    def receive(self, payloads: Sequence[Any]) -> None:
        """Queue a signal, whatever it holds. The queue is part of the state, so it survives continue-as-new."""
        try:
            text = json.dumps(payloads[0], default=str) if payloads else "null"
        except (TypeError, ValueError, RecursionError):
            text = "null"
        queued = self._state.decisions
        if len(text) > _LONGEST_SIGNAL:
            text = '"too long"'
        if text not in queued and sum(map(len, queued)) < _MOST_QUEUED:
            queued.append(text)

    async def take_signals(self) -> None:
        queued = self._state.decisions
        while True:
            await workflow.wait_condition(lambda: bool(queued))
            text = queued[0]
            # Until it is settled the signal stays queued, behind a mark that lets an equal one queue after it.
            queued[0] = f" {text}"
            report = await activities.read_decision(self._state, RawDecision(self._state.run_id, text))
            queued.pop(0)
            self._apply_report(report)

    def watch(self, wait: Wait | None) -> None:
        """Start a wait's timer, unless the wait is already known."""
        if wait and wait.id not in self._open and wait.id not in self._settled:
            self._open[wait.id] = wait
            self._tasks.start(self._expire_at_deadline(wait))
            self.show()

    async def settled(self, wait: Wait | None) -> None:
        """Block until a wait is settled. If the run stops first, this never returns."""
        if wait:
            await workflow.wait_condition(lambda: wait.id in self._settled and not self.stopped)

    def show(self, turn: Turn | None = None) -> None:
        self._turn = turn or self._turn
        display.progress(self._state.run_id, self._turn, list(self._open.values()))

    async def _expire_at_deadline(self, wait: Wait) -> None:
        if wait.remind_at:
            await self._remind(wait, wait.remind_at)
        if wait.poll:
            await self._poll_until_deadline(wait, wait.poll)
        if not await self._is_settled_within(wait, wait.until - workflow.time(), display.timer_name(wait)):
            ref = ReviewRef(self._state.run_id, wait.id)
            self._apply_report(await activities.expire_review(self._state, ref, display.deadline_name(wait)))

    async def _remind(self, wait: Wait, due: float) -> None:
        if not await self._is_settled_within(wait, due - workflow.time(), display.reminder_timer_name(wait)):
            self._apply_report(await activities.remind_review(self._state, ReviewRef(self._state.run_id, wait.id)))

    async def _poll_until_deadline(self, wait: Wait, every: float) -> None:
        """The last poll is at the deadline, so that an outage of workers does not make a finished write unknown."""
        due = min(wait.poll_at or workflow.time() + every, wait.until)
        while not await self._is_settled_within(wait, due - workflow.time(), display.poll_timer_name(wait)):
            is_last = workflow.time() >= wait.until or due >= wait.until
            self._polls_at_work += 1
            report = await activities.poll_pending(self._state, ReviewRef(self._state.run_id, wait.id))
            self._apply_report(report)
            self._polls_at_work -= 1
            if is_last:
                return
            self._polls += 1
            every = report.poll or every
            due = min(workflow.time() + every, wait.until)
            if report.asks:
                await self._wait_on_the_way(wait, report.asks)
                due = min(workflow.time(), wait.until)

    async def _wait_on_the_way(self, wait: Wait, review: Wait) -> None:
        """Wait for a review that a pending call needs. A callback may settle the call first, and that withdraws it."""
        self.watch(review)
        await workflow.wait_condition(lambda: review.id in self._settled or wait.id in self._settled)
        if review.kind == "question":
            self._apply_report(ReviewReport("settled", review.id))

    async def _is_settled_within(self, wait: Wait, seconds: float, timer_name: str) -> bool:
        try:
            await workflow.wait_condition(
                lambda: wait.id in self._settled, timeout=max(seconds, 0.001), timeout_summary=timer_name
            )
        except TimeoutError:
            return False
        return True

    def _apply_report(self, report: ReviewReport) -> None:
        self.stopped |= report.stopped
        if report.review_id and report.status != "open" and not self.stopped:
            self._settled.add(report.review_id)
            self._open.pop(report.review_id, None)
            self.show()
