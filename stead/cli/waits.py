"""Tells what holds up a run that is being followed. No event says so, so it asks while the run is quiet."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from stead.cli.output import describe_wait
from stead.client import Client
from stead.core.errors import SteadError

QUIET_SECONDS = 3


class WaitReporter:
    def __init__(self, client: Client, run_id: str, print_line: Callable[[str], None], *, shows_events: bool) -> None:
        """`shows_events` says that the caller prints the events, which tell of a callback or a sleep."""
        self._already_shown = ("review", "callback", "sleep", "pause") if shows_events else ("review",)
        self._client = client
        self._run_id = run_id
        self._print_line = print_line
        self._terminal = threading.Lock()
        self._closed = threading.Event()
        self._quiet = True
        self._reported: set[tuple[str, str]] = set()
        threading.Thread(target=self._watch, daemon=True).start()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Keep the terminal for the caller, who has news of the run or is asking a person."""
        with self._terminal:
            self._quiet = False
            yield

    def close(self) -> None:
        with self._terminal:
            self._closed.set()

    def _watch(self) -> None:
        while not self._closed.wait(QUIET_SECONDS):
            if self._quiet and not self._terminal.locked():
                self._report()
            self._quiet = True

    def _report(self) -> None:
        try:
            run = self._client.get(self._run_id)
        except (SteadError, RuntimeError):  # The stream reports an outage. RuntimeError is from a closed client.
            return
        waits = {(wait.kind, wait.summary): wait for wait in run.waiting_for if wait.kind not in self._already_shown}
        with self._terminal:
            for key, wait in waits.items():
                if key not in self._reported and not self._closed.is_set():
                    self._print_line(f"Waiting for {describe_wait(wait)}")
        self._reported = set(waits)
