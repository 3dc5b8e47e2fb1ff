"""The signals that ask the stack to stop."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def handled(handler: Callable[[int], None]) -> Iterator[None]:
    """Pass SIGINT, SIGTERM and SIGHUP to `handler`. Off the main thread, where Python runs no handler, do nothing."""
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                previous = signal.getsignal(number)
                under_nohup = number == signal.SIGHUP and previous == signal.SIG_IGN
                if previous is not None and not under_nohup:
                    restore.callback(signal.signal, number, previous)
                    signal.signal(number, lambda received, _frame: handler(received))
        yield


@contextmanager
def postponed() -> Iterator[None]:
    """Deliver those signals only after the block. A signal mask would do that too, but children inherit it."""
    received: list[int] = []
    try:
        with handled(received.append):
            yield
    finally:
        if received:
            signal.raise_signal(received[0])
