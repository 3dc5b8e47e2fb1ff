"""What one check found."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Finding:
    status: Literal["ok", "note", "skip", "FAIL"]
    subject: str
    text: str
    """For a failure: the cause, and how to mend it."""
