"""An end to the work on one file. A thread cannot be interrupted, so a reader has to look."""

import time

from stead.files.file import UnreadableFile


class TooSlow(UnreadableFile):
    """The file's time is up."""


class Deadline:
    """It counts this thread's processor time, so that a busy machine refuses no more files than an idle one."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._end = time.thread_time() + seconds

    def check(self, *ignored: object) -> None:
        if time.thread_time() > self._end:
            raise TooSlow(f"it takes more than {self._seconds:g} s to read. Send a part of it")
