"""A run's stream across as many connections as it takes. No I/O: the clients connect and read."""

import json
import time
from typing import Literal

import httpx2
from pydantic import BaseModel

from stead.client.exchange import Backoff, Exchange, Outcome
from stead.client.reading import read
from stead.core.errors import SteadError
from stead.core.records import Event

MEDIA_TYPE = "text/event-stream"
_HEALTHY_SECONDS = 5


class Delta(BaseModel):
    """More of the text that the model is writing. It is a preview: a stored event is the truth."""

    type: Literal["delta"] = "delta"
    step: int
    text: str


class Narration(BaseModel):
    """More of the model's thinking, as a preview. Only the trace view has it."""

    type: Literal["narration"] = "narration"
    step: int
    text: str


class Reset(BaseModel):
    """Drop the preview: its attempt failed, the connection broke, or the stored event comes next."""

    type: Literal["reset"] = "reset"


Item = Event | Delta | Narration | Reset


class StreamReader:
    """Turns frames into items, and tracks the last event read and whether a preview is showing."""

    def __init__(self, api: Exchange, run_id: str, view: str, after: int) -> None:
        self.ended = False
        self._api = api
        self._path = ["runs", run_id, "events"]
        self._view = view
        self._seq = after
        self._previewing = False
        self._opened: float | None = None
        self._backoff = Backoff(api.retry_seconds)

    def request(self) -> httpx2.Request:
        self._opened = None
        query = {"view": self._view, "cursor": self._seq}
        return self._api.build("GET", self._path, query, None, {"Accept": MEDIA_TYPE})

    def accept(self, response: httpx2.Response) -> bool:
        """Return whether the response is a stream, and if so note when it opened."""
        if response.is_success and response.headers.get("Content-Type", "").startswith(MEDIA_TYPE):
            self._opened = time.monotonic()
        return self._opened is not None

    def read_frame(self, data: str) -> list[Item]:
        """What one frame gives the reader. A kind of frame that was added since gives nothing."""
        try:
            frame = json.loads(data or "{}")
            kind = frame.get("type")
        except (ValueError, AttributeError):
            raise SteadError("The stream holds something other than Stead's frames. Check STEAD_URL.") from None
        if "seq" in frame:
            event = read(Event, frame)
            if event.seq <= self._seq:
                return []
            self._seq = event.seq
            self._backoff = Backoff(self._api.retry_seconds)
            return [event]
        if kind in ("delta", "narration"):
            self._previewing = True
            if kind == "delta":
                return [read(Delta, frame)]
            return [read(Narration, frame)]
        self.ended = kind == "end"
        if kind in ("reset", "end"):
            return self.drop_preview()
        return []

    def drop_preview(self) -> list[Item]:
        if not self._previewing:
            return []
        self._previewing = False
        return [Reset()]

    def pause_after(self, outcome: Outcome | None) -> float:
        """The seconds before the next connection. None is a stream that closed before the run's end."""
        # A proxy may cut a quiet stream again and again while a run waits for days. That is no outage.
        if self._opened is not None and time.monotonic() - self._opened > _HEALTHY_SECONDS:
            self._backoff = Backoff(self._api.retry_seconds)
        return self._backoff.pause_after(self._api.failure(outcome or httpx2.ReadError("the stream closed early")))
