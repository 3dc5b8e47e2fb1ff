"""The target's side of pending writes: it calls back early, often, with two answers at once, or never."""

import asyncio
import concurrent.futures
import time
from collections.abc import Sequence

import httpx2

from chaos.people import Delivery, Story
from chaos.target import Visit

_REPEATS = 3
_EARLY_SECONDS = 10
"""How long a write's answer is held back for its early callback, which an outage of the API can delay."""
_LATE_SECONDS = 1.0


class Bank:
    def __init__(self, http: httpx2.AsyncClient, stories: Sequence[Story], bad_answers: list[str]) -> None:
        self._http = http
        self._stories = {token: story for story in stories for token in story.plan.calls}
        self._bad_answers = bad_answers
        self._loop = asyncio.get_running_loop()
        self._sending: list[concurrent.futures.Future[None]] = []

    def hear_of(self, visit: Visit) -> None:
        """A trap for the target, so it is called on the write's own thread, before the write is answered."""
        if not (visit.committed and visit.callback_key):
            return
        sending = asyncio.run_coroutine_threadsafe(self._call_back(visit), self._loop)
        self._sending.append(sending)
        if self._stories[visit.token].plan.calls[visit.token].callback == "early":
            concurrent.futures.wait([sending], _EARLY_SECONDS)

    async def finish(self) -> None:
        await asyncio.gather(*map(asyncio.wrap_future, self._sending))

    async def _call_back(self, visit: Visit) -> None:
        call = self._stories[visit.token].plan.calls[visit.token]
        if call.callback == "early":
            await self._send(visit, "result", by_url=True)
            return
        await asyncio.sleep(call.seconds + _LATE_SECONDS)
        match call.callback:
            case "repeated":
                await asyncio.gather(*(self._send(visit, "result", by_url=turn == 0) for turn in range(_REPEATS)))
                await self._send(visit, "error")
                await self._send(visit, "result")
            case "returned":
                await asyncio.gather(*(self._send(visit, "error") for _ in range(_REPEATS)))
                await self._send(visit, "result")
            case "racing":
                await asyncio.gather(*(self._send(visit, says) for says in ("error", "result") * 2))

    async def _send(self, visit: Visit, says: str, *, by_url: bool = False) -> None:
        """Send a callback until it gets an answer, as a webhook's sender does."""
        text = f"{says} of {visit.token}"
        while True:
            try:
                if by_url:
                    response = await self._http.post(visit.callback_url or "", json=text, headers={"Authorization": ""})
                else:
                    response = await self._http.post(f"/v1/callbacks/{visit.callback_key}", json={says: text})
            except httpx2.TransportError:
                await asyncio.sleep(0.5)
                continue
            if response.status_code in (202, 409):
                delivery = Delivery(visit.token, says, response.status_code == 202, time.time())
                self._stories[visit.token].deliveries.append(delivery)
                return
            if response.status_code != 503:
                self._bad_answers.append(f"The callback of {visit.token}: {response.status_code} {response.text[:500]}")
            await asyncio.sleep(1)
