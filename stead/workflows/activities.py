"""The activities, as workflows call them. By name, so that no workflow imports code that does I/O."""

import asyncio
from datetime import timedelta
from typing import Any, TypeVar

from temporalio import workflow
from temporalio.common import RetryPolicy

from stead.core.protocol import CallRef, CallReport, End, RawDecision, ReviewRef, ReviewReport, StepRef, StopRef, Turn

T = TypeVar("T")

HEARTBEAT_TIMEOUT = timedelta(seconds=5)
# Unlimited: attempts that matter are counted in Postgres, so that an outage uses up none.
_RETRY = RetryPolicy(initial_interval=timedelta(milliseconds=200), maximum_interval=timedelta(seconds=2))


async def call_model(ref: StepRef) -> Turn:
    return await _start("call_model", ref, Turn, f"step {ref.step}: ask the model")


async def call_tool(ref: CallRef, summary: str) -> CallReport:
    return await _start("call_tool", ref, CallReport, summary)


async def read_decision(decision: RawDecision) -> ReviewReport:
    return await _start("read_decision", decision, ReviewReport, "check a decision against the record")


async def expire_review(ref: ReviewRef) -> ReviewReport:
    return await _start("expire_review", ref, ReviewReport, "nobody decided in time")


async def end_run(ref: StopRef) -> End:
    ending = _start("end_run", ref, End, "let writes finish, and record the ending")
    # A run that is already ending has nothing left to cancel.
    while not ending.done():
        try:
            await workflow.wait_condition(ending.done)
        except asyncio.CancelledError:
            continue
    return ending.result()


async def undo_next(run_id: str) -> bool:
    return await _start("undo_next", run_id, bool, "undo the newest effect that is left")


async def consolidate(run_id: str) -> int:
    return await _start("consolidate", run_id, int, "turn the run's proposals into memory")


async def sweep(queue: str) -> int:
    return await _start("sweep", queue, int, "mend what crashes left")


def _start(name: str, argument: Any, result: type[T], summary: str) -> workflow.ActivityHandle[T]:
    return workflow.start_activity(
        name,
        argument,
        result_type=result,
        summary=summary,
        start_to_close_timeout=timedelta(days=2),
        heartbeat_timeout=HEARTBEAT_TIMEOUT,
        retry_policy=_RETRY,
    )
