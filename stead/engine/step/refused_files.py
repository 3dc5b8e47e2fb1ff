"""Finds the file that the model's API refuses, so that it takes no other with it. A refused request costs nothing."""

from stead.core import blocks
from stead.core.messages import Message
from stead.core.progress import Progress
from stead.model import compaction, portable, size

_MOST_TRIED_ALONE = 20


def may_be_the_cause(progress: Progress, segment: list[Message]) -> bool:
    return bool(size.media_bytes(segment) or progress.setbacks.file_trials)


def try_without_others(progress: Progress, segment: list[Message]) -> None:
    """Leave out each new file in turn, then all the new ones, and at last every file."""
    marks = progress.transcript
    setbacks = progress.setbacks
    if setbacks.file_trials is None:
        setbacks.file_trials = [[*marks.refused_files, *files] for files in _suspects(segment)]
    if setbacks.file_trials:
        marks.refused_files = setbacks.file_trials.pop(0)
    else:
        marks.drop_earlier_files()


def _suspects(segment: list[Message]) -> list[list[str]]:
    """Sets of files to leave out. Those before the model's latest reply have been accepted once."""
    older, latest = compaction.split(segment)
    accepted = _fingerprints(older) if latest else []
    new = [each for each in _fingerprints(latest or older) if each not in accepted]
    alone = [[each] for each in new[:_MOST_TRIED_ALONE]]
    return [*alone, new] if len(new) > 1 else alone


def _fingerprints(messages: list[Message]) -> list[str]:
    parts = (block for message in messages for block in blocks.walk(message["content"]))
    return list(dict.fromkeys(filter(None, map(portable.file_fingerprint, parts))))
