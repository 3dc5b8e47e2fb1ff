"""The run's time budget, as one step sees it."""

import time

from stead.core.protocol import StepRef
from stead.store.runs import RunRow

GRACE_SECONDS = 5.0
"""A reply that is under way when the time budget runs out gets this much longer. It is paid for either way."""
LONGEST_CALL_SECONDS = 3600.0


class StepClock:
    """Follows the workflow's clock, which runs on while the step is at work."""

    def __init__(self, ref: StepRef) -> None:
        self._ref = ref
        self._since = time.monotonic()

    def has_run_out(self, run: RunRow) -> bool:
        left = self._seconds_left(run)
        if left is None:
            return self._ref.out_of_time and run.budget.seconds <= (run.progress.spending.seconds_told or 0)
        return left <= 0

    def seconds_for_a_call(self, run: RunRow) -> float:
        left = self._seconds_left(run)
        if left is None:
            left = run.budget.seconds
        return min(max(left, 0) + GRACE_SECONDS, LONGEST_CALL_SECONDS)

    def _seconds_left(self, run: RunRow) -> float | None:
        """None if the workflow is from a release that did not send `seconds_left`."""
        if self._ref.seconds_left is None or self._ref.seconds is None:
            return None
        raised_by = run.budget.seconds - self._ref.seconds
        return self._ref.seconds_left + raised_by - (time.monotonic() - self._since)
