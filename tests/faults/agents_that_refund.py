"""The chaos agent, with a keyed tool whose target complains about a repeat."""

import dataclasses

from chaos import agents
from stead import Context, ToolError, tool


@tool(effect="write", trusted=True, idempotent=True, timeout=200)
def refund(ctx: Context, token: str) -> str:
    if isinstance(agents.look(ctx, {"token": token}), agents.Happened):
        raise ToolError("Already refunded.")
    return agents.keyed(ctx, token)


agent = dataclasses.replace(agents.agent, tools=[*agents.agent.tools, refund])
