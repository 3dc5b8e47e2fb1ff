"""The activities under their pinned names, with what they all share: heartbeats, retries and the watermark."""

import asyncio
import dataclasses
import logging
from collections.abc import Awaitable, Callable
from datetime import timedelta
from functools import partial
from typing import Any, TypeVar

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from stead.activities.heartbeats import Heartbeats, beating
from stead.core import protocol
from stead.core.errors import RetryLater
from stead.core.protocol import (
    CallRef,
    CallReport,
    End,
    Firing,
    RawDecision,
    ReviewRef,
    ReviewReport,
    StepRef,
    StopRef,
    Turn,
    Watermarked,
)
from stead.core.records import Ending
from stead.core.redact import preview
from stead.engine import ending, janitor, retries, undo
from stead.engine.calls import pending
from stead.engine.calls.call_tool import call_tool
from stead.engine.memory import consolidation
from stead.engine.retries import Job
from stead.engine.services import Services
from stead.engine.step.call_model import call_model
from stead.engine.step.clock import StepClock
from stead.engine.triggers.firing import fire
from stead.engine.waits import waking
from stead.engine.waits.reviews import remind
from stead.runs.stopping import stop_run
from stead.store import runs
from stead.store.database import retry_while_database_down
from stead.store.runs import Watermark
from stead.telemetry import logs
from stead.temporal import TemporalAway

T = TypeVar("T")
log = logging.getLogger(__name__)

_LONGEST_UNRECORDED_WAIT = 1.0
"""A longer one is left to the regular activity, which shows it in `waiting_for`."""


class Activities:
    def __init__(self, services: Services, heartbeats: Heartbeats) -> None:
        self._services = services
        self._heartbeats = heartbeats

    @property
    def all(self) -> list[Callable[..., Any]]:
        return [
            self.call_model,
            self.call_tool,
            self.quick_read,
            self.read_decision,
            self.expire_review,
            self.remind_review,
            self.poll_pending,
            self.end_run,
            self.undo_next,
            self.consolidate,
            self.sweep,
            self.fire_schedule,
        ]

    @activity.defn(name=protocol.CALL_MODEL)
    async def call_model(self, ref: StepRef) -> Turn:
        ref.seconds_left = _less_time_waited(ref.seconds_left)
        job = Job(
            ref.run_id,
            f"step {ref.step}",
            partial(call_model, self._services, ref, StepClock(ref)),
            partial(self._stop, ref.run_id, Turn(ref.step - 1, stopped=True)),
            seconds_left=ref.seconds_left,
        )
        return await self._run(job, ref.events)

    @activity.defn(name=protocol.CALL_TOOL)
    async def call_tool(self, ref: CallRef) -> CallReport:
        ref.seconds_left = _less_time_waited(ref.seconds_left)
        job = Job(
            ref.run_id,
            f"call {ref.index} of step {ref.step}",
            partial(call_tool, self._services, ref),
            partial(self._stop, ref.run_id, CallReport(stopped=True)),
            seconds_left=ref.seconds_left,
        )
        return await self._run(job, ref.events)

    @activity.defn(name=protocol.QUICK_READ)
    async def quick_read(self, ref: CallRef) -> CallReport:
        """A local activity. Whatever goes wrong is left to `call_tool`, which joins a read that is still running."""
        if self._services.runner.blocker:
            return CallReport(unfinished=0)
        runs.watermark.set(Watermark(ref.run_id, ref.events))
        logs.run_id.set(ref.run_id)
        try:
            async with asyncio.timeout(protocol.QUICK_READ_SECONDS):
                return await call_tool(self._services, ref)
        except RetryLater as later:
            return CallReport(unfinished=min(later.seconds, _LONGEST_UNRECORDED_WAIT))
        except Exception:
            return CallReport(unfinished=0)

    @activity.defn(name=protocol.READ_DECISION)
    async def read_decision(self, signal: RawDecision) -> ReviewReport:
        job = Job(
            signal.run_id,
            "a decision",
            partial(waking.read_signal, self._services, signal),
            partial(self._stop, signal.run_id, ReviewReport("unknown", stopped=True)),
            has_record=signal.events > 0,
        )
        return await self._run(job, signal.events)

    @activity.defn(name=protocol.EXPIRE_REVIEW)
    async def expire_review(self, ref: ReviewRef) -> ReviewReport:
        return await self._on_timer(ref, "expiry", partial(waking.time_out, self._services, ref))

    @activity.defn(name=protocol.REMIND_REVIEW)
    async def remind_review(self, ref: ReviewRef) -> ReviewReport:
        return await self._on_timer(ref, "reminder", partial(remind, self._services.db, ref))

    @activity.defn(name=protocol.POLL_PENDING)
    async def poll_pending(self, ref: ReviewRef) -> ReviewReport:
        return await self._on_timer(ref, "poll", partial(pending.poll, self._services, ref))

    @activity.defn(name=protocol.END_RUN)
    async def end_run(self, ref: StopRef) -> End:
        work = partial(ending.end_run, self._services, ref)
        give_up = partial(ending.force_end, self._services, ref.run_id)
        return await self._run(Job(ref.run_id, "the ending", work, give_up), ref.events)

    @activity.defn(name=protocol.UNDO_NEXT)
    async def undo_next(self, run_id: str) -> bool:
        work = partial(undo.undo_next, self._services, run_id)
        give_up = partial(undo.give_up, self._services, run_id)
        return await self._run(Job(run_id, "the undo", work, give_up, is_undo=True))

    @activity.defn(name=protocol.CONSOLIDATE)
    async def consolidate(self, run_id: str) -> int:
        work = partial(consolidation.consolidate, self._services, run_id)
        give_up = partial(consolidation.give_up, self._services, run_id)
        return await self._run(Job(run_id, "the memories", work, give_up, has_record=False))

    @activity.defn(name=protocol.SWEEP)
    async def sweep(self, queue: str) -> int:
        return await beating(janitor.sweep(self._services, queue))

    @activity.defn(name=protocol.FIRE_SCHEDULE)
    async def fire_schedule(self, firing: Firing) -> str:
        try:
            return await beating(retry_while_database_down(partial(fire, self._services, firing)))
        except RetryLater as later:
            raise _waiting(later) from None
        except TemporalAway:
            raise _waiting(RetryLater("Temporal is not answering.")) from None
        except Exception as error:  # Retried without end, it would make Temporal skip every later firing.
            log.exception("Stead failed at a firing of the schedule %s of %s", firing.name, firing.agent)
            raise _internal_error(error) from None

    async def _on_timer(self, ref: ReviewRef, what: str, work: Callable[[], Awaitable[ReviewReport]]) -> ReviewReport:
        give_up = partial(self._stop, ref.run_id, ReviewReport("unknown", stopped=True))
        return await self._run(Job(ref.run_id, f"the {what} of {ref.review_id}", work, give_up), ref.events)

    async def _run(self, job: Job[T], events: int = 0) -> T:
        info = activity.info()
        job = dataclasses.replace(job, is_retry=info.attempt > 1)
        # An earlier attempt's heartbeats tell how far it took the record.
        watermark = Watermark(job.run_id, max(events, 0, *info.heartbeat_details))
        runs.watermark.set(watermark)
        logs.run_id.set(info.workflow_id)

        try:
            work = retries.attempt(self._services, job)
            result = await self._heartbeats.beating(job.run_id, work, lambda: activity.heartbeat(watermark.events))
        except RetryLater as later:
            raise _waiting(later) from None
        except Exception as error:
            log.exception("Stead could not give up on %s of %s either", job.place, job.run_id)
            raise _internal_error(error) from None
        if isinstance(result, Watermarked):
            result.events = max(result.events, watermark.events)
        return result

    async def _stop(self, run_id: str, report: T, why: Ending) -> T:
        async with runs.locked(self._services.db, run_id) as tx:
            await stop_run(tx, why)
        return report


def _waiting(later: RetryLater) -> ApplicationError:
    return ApplicationError(
        preview(str(later), 300),
        type="Waiting",
        next_retry_delay=timedelta(seconds=later.seconds),
        category=ApplicationErrorCategory.BENIGN,
    )


def _internal_error(error: Exception) -> ApplicationError:
    # The error's own message may quote a run's content, which stays out of Temporal.
    message = f"{type(error).__name__} inside Stead. The worker's log has the traceback."
    return ApplicationError(message, type="InternalError", non_retryable=True)


def _less_time_waited(seconds_left: float | None) -> float | None:
    """The workflow said how much time was left when it scheduled the activity. Both times are Temporal's."""
    if seconds_left is None:
        return None
    info = activity.info()
    return seconds_left - (info.started_time - info.scheduled_time).total_seconds()
