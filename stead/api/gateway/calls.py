"""Makes a call for an MCP client, and waits for its answer. It knows nothing of MCP's types."""

import time
from dataclasses import dataclass

from starlette.requests import Request

from stead.api import identity
from stead.api.backend import Backend
from stead.core.policy import Caller
from stead.core.records import AgentCard
from stead.gateway import replies
from stead.gateway.replies import CallRecord, Reply
from stead.runs import gateway_calls, stopping
from stead.runs.gateway_calls import Placed, ToolCall
from stead.threads import off_loop

WAIT_SECONDS = 20.0
"""Many clients give up on a request after about a minute."""
_QUICK_SECONDS = 0.5
"""For this long a new call's end is looked for every few milliseconds."""


@dataclass(frozen=True)
class Visit:
    """One request to a gateway, by a caller who may use it."""

    backend: Backend
    request: Request
    caller: Caller
    card: AgentCard
    user: str | None

    async def place(self, tool: str, arguments: dict[str, object], traceparent: str | None) -> Placed:
        """Start or join a call, and give a quick one the time to finish."""
        sent = ToolCall(tool, arguments, self.user, traceparent or self.request.headers.get("traceparent"))
        placed = await gateway_calls.place(self.backend.db, self.backend.temporal, self.caller, self.card, sent)
        await self.backend.quick_watch.until(placed.run_id, lambda snapshot: not snapshot.working, _QUICK_SECONDS)
        return placed

    async def require_own(self, run_id: str) -> None:
        await gateway_calls.require_own(self.backend.db, self.caller, self.card, run_id, self.user)

    async def look(self, run_id: str) -> tuple[CallRecord, Reply]:
        record = await gateway_calls.read(self.backend.db, run_id)
        api_url = (self.backend.settings.public_url or str(self.request.base_url)).rstrip("/")
        return record, await off_loop(replies.reply_to, record, api_url)

    async def wait(self, run_id: str) -> Reply:
        """The call's answer as soon as it has one, or else that it is pending."""
        deadline = time.monotonic() + WAIT_SECONDS
        record, reply = await self.look(run_id)
        while reply.status == "pending" and await self.backend.watch.for_event(run_id, record.run.event_seq, deadline):
            await identity.require_still_valid(self.backend, self.request)
            record, reply = await self.look(run_id)
        return reply

    async def cancel(self, run_id: str) -> None:
        await stopping.cancel(self.backend.db, self.backend.temporal, self.caller, run_id)
