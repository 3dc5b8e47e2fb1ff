"""The activities, as workflows call them. By name, so that no workflow imports code that does I/O."""

import asyncio
from datetime import timedelta
from typing import Any, TypeVar

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import FailureError, is_cancelled_exception

from stead.core import protocol
from stead.core.protocol import (
    CallRef,
    CallReport,
    End,
    Firing,
    PlannedCall,
    RawDecision,
    ReviewRef,
    ReviewReport,
    RunState,
    StepRef,
    StopRef,
    Turn,
    Watermarked,
)

T = TypeVar("T")
Report = TypeVar("Report", bound=Watermarked)

HEARTBEAT_TIMEOUT = timedelta(seconds=5)
SLOW_HEARTBEAT_TIMEOUT = timedelta(seconds=20)
"""For model calls and reads. It is a backstop: a survivor fails a lost worker's activities when its lease lapses."""
# Unlimited: attempts that matter are counted in Postgres, so that an outage uses up none.
_RETRY = RetryPolicy(initial_interval=timedelta(milliseconds=200), maximum_interval=timedelta(seconds=2))


async def call_model(state: RunState, ref: StepRef) -> Turn:
    summary = f"step {ref.step}: ask the model"
    if state.is_gateway_call:
        summary = "take the gateway's call, with no model" if ref.step == 1 else "record the ending"
    return await _call(state, protocol.CALL_MODEL, ref, Turn, summary, SLOW_HEARTBEAT_TIMEOUT)


async def call_tool(state: RunState, ref: CallRef, call: PlannedCall) -> CallReport:
    # A write's heartbeats also tell Temporal how far the record has got, which is how a restore is noticed.
    timeout = SLOW_HEARTBEAT_TIMEOUT if call.read else HEARTBEAT_TIMEOUT
    return await _call(state, protocol.CALL_TOOL, ref, CallReport, call.summary, timeout)


async def quick_read(state: RunState, ref: CallRef, call: PlannedCall) -> CallReport | None:
    """Try a read as a local activity. None if it did not finish there."""
    ref.events = state.events
    try:
        report: CallReport = await workflow.execute_local_activity(
            protocol.QUICK_READ,
            ref,
            result_type=CallReport,
            summary=call.summary,
            schedule_to_close_timeout=timedelta(seconds=1),
            retry_policy=RetryPolicy(maximum_attempts=1),
        )
    except FailureError as error:
        if is_cancelled_exception(error):
            raise
        return None
    state.events = max(state.events, report.events)
    if report.unfinished is None:
        return report
    if report.unfinished:
        await workflow.sleep(report.unfinished, summary="before the read is tried again")
    return None


async def read_decision(state: RunState, decision: RawDecision) -> ReviewReport:
    return await _call(state, protocol.READ_DECISION, decision, ReviewReport, "check a decision against the record")


async def expire_review(state: RunState, ref: ReviewRef, summary: str) -> ReviewReport:
    return await _call(state, protocol.EXPIRE_REVIEW, ref, ReviewReport, summary)


async def remind_review(state: RunState, ref: ReviewRef) -> ReviewReport:
    return await _call(state, protocol.REMIND_REVIEW, ref, ReviewReport, "remind the reviewers")


async def poll_pending(state: RunState, ref: ReviewRef) -> ReviewReport:
    return await _call(state, protocol.POLL_PENDING, ref, ReviewReport, "ask whether a pending call has finished")


async def end_run(ref: StopRef) -> End:
    ending = _start(protocol.END_RUN, ref, End, "let writes finish, and record the ending")
    # A run that is already ending has nothing left to cancel.
    while not ending.done():
        try:
            await workflow.wait_condition(ending.done)
        except asyncio.CancelledError:
            continue
    return ending.result()


async def undo_next(run_id: str) -> bool:
    return await _start(protocol.UNDO_NEXT, run_id, bool, "undo the newest effect that is left")


async def consolidate(run_id: str) -> int:
    return await _start(protocol.CONSOLIDATE, run_id, int, "turn the run's proposals into memory")


async def sweep(queue: str) -> int:
    return await _start(protocol.SWEEP, queue, int, "mend what crashes left")


async def fire_schedule(firing: Firing) -> str:
    return await _start(protocol.FIRE_SCHEDULE, firing, str, "start the schedule's run")


async def _call(
    state: RunState,
    name: str,
    argument: Watermarked,
    result: type[Report],
    summary: str,
    heartbeat_timeout: timedelta = HEARTBEAT_TIMEOUT,
) -> Report:
    """Run an activity, passing it the run's known event count, and keep the count that it reports."""
    argument.events = state.events
    report = await _start(name, argument, result, summary, heartbeat_timeout)
    state.events = max(state.events, report.events)
    return report


def _start(
    name: str, argument: Any, result: type[T], summary: str, heartbeat_timeout: timedelta = HEARTBEAT_TIMEOUT
) -> workflow.ActivityHandle[T]:
    return workflow.start_activity(
        name,
        argument,
        result_type=result,
        summary=summary,
        start_to_close_timeout=timedelta(days=2),
        heartbeat_timeout=heartbeat_timeout,
        retry_policy=_RETRY,
    )
