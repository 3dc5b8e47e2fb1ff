"""A gateway's caller: the official MCP client, which hangs up, and sends the same call again and again."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

import httpx2
import mcp
from mcp.client.streamable_http import streamable_http_client

from chaos.plans import Plan
from stead.core.gateway import JOINED, RUN_ID

_PATIENT_SECONDS = 60


@dataclass(frozen=True)
class Answer:
    """What one sending got, other than that the call was pending."""

    run_id: str
    status: str
    """`done`, `error` or `unknown`."""
    joined: bool


class Caller:
    def __init__(self, api_url: str, authorization: str, plan: Plan, answers: list[Answer]) -> None:
        (self._call,) = plan.calls.values()
        self._url = f"{api_url}/mcp/{plan.agent}?user={plan.user}"
        self._headers = {"Authorization": authorization}
        self._answers = answers

    async def see_through(self) -> None:
        """Hang up on the first sending, insist from two connections at once, and after a success send it once more."""
        await self._send("auto", self._call.seconds)
        await asyncio.gather(self._insist("auto"), self._insist("legacy"))
        if any(answer.status == "done" for answer in self._answers):
            await self._insist("auto")

    async def _insist(self, mode: str) -> None:
        while not await self._send(mode, _PATIENT_SECONDS):
            await asyncio.sleep(0.5)

    async def _send(self, mode: str, patience: float) -> bool:
        """False if the connection broke, the time ran out, or the call is still pending."""
        arguments = {"token": self._call.token, "amount": self._call.amount, "seconds": self._call.seconds}
        result = None
        with suppress(Exception):  # The SDK reports a lost server in many ways, and to each the answer is the same.
            async with (
                httpx2.AsyncClient(headers=self._headers, timeout=None, trust_env=False) as http,
                mcp.Client(streamable_http_client(self._url, http_client=http), mode=mode) as client,
            ):
                result = await client.call_tool(self._call.tool, arguments, read_timeout_seconds=patience)
        if result is None or result.meta is None:
            return False
        status = (result.structured_content or {}).get("status", "error" if result.is_error else "done")
        if status != "pending":
            self._answers.append(Answer(result.meta[RUN_ID], status, result.meta[JOINED]))
        return status != "pending"
