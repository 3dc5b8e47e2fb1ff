"""A gateway as a server of the official MCP SDK, which speaks both generations of the protocol."""

import logging
from functools import partial
from importlib.metadata import version
from typing import Any

import mcp_types as types
from mcp import MCPError
from mcp.server import Server
from mcp.server.context import CallNext, HandlerResult
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from pydantic import ValidationError
from starlette.types import Receive, Scope, Send

from stead.api.gateway import tasks
from stead.api.gateway.calls import Visit
from stead.api.gateway.results import tool_result
from stead.api.gateway.tasks import Context
from stead.core.errors import Invalid, LimitReached, NotFound, Refused, TooLarge
from stead.core.gateway import GET_RESULT
from stead.gateway import listing, replies
from stead.gateway.replies import Reply
from stead.store.database import DatabaseAway
from stead.store.runs import NoSuchRun
from stead.temporal import TemporalAway

log = logging.getLogger(__name__)

_VERSION = version("stead")
_SEND_AGAIN = (
    "Stead cannot say just now how this call stands, and it may be under way. Send exactly the same request again in a"
    " few seconds: it will join the call, if there is one."
)


async def answer(visit: Visit, scope: Scope, receive: Receive, send: Send) -> None:
    """Answer one request, with a server made for it: the name and the tools depend on the gateway and the caller."""
    offered = {tool["name"]: tool for tool in listing.tools_of(visit.card, visit.caller.tenant)}

    async def list_tools(ctx: Context, params: types.PaginatedRequestParams | None) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[types.Tool.model_validate(tool) for tool in offered.values()])

    server: Server[Any] = Server(
        visit.card.name,
        version=_VERSION,
        instructions=listing.INSTRUCTIONS,
        on_list_tools=list_tools,
        get_tool_input_schema=lambda name: offered.get(name, {}).get("inputSchema"),
    )
    server.add_request_handler("tools/call", types.CallToolRequestParams, partial(_call_tool, visit))
    tasks.add_to(server, visit)
    server.middleware = [_as_protocol_errors]
    manager = StreamableHTTPSessionManager(
        server, json_response=True, stateless=True, max_request_body_size=visit.backend.settings.max_body_bytes
    )
    async with manager.run():
        await manager.handle_request(scope, receive, send)


async def _call_tool(visit: Visit, ctx: Context, params: types.CallToolRequestParams) -> HandlerResult:
    arguments = params.arguments or {}
    if params.name == GET_RESULT:
        return await _get_result(visit, arguments.get("id"))
    traceparent = (ctx.meta or {}).get("traceparent")
    try:
        placed = await visit.place(params.name, arguments, traceparent if isinstance(traceparent, str) else None)
    except (Invalid, TooLarge, LimitReached) as refusal:
        return tool_result(Reply("error", f"Nothing ran. {refusal}"))
    try:
        if tasks.are_understood(ctx):
            record, reply = await visit.look(placed.run_id)
            if reply.status == "pending":
                return tasks.created(record, reply)
        else:
            reply = await visit.wait(placed.run_id)
    except DatabaseAway:
        reply = replies.unfinished(placed.run_id)
    return tool_result(reply, placed.run_id, joined=placed.joined)


async def _get_result(visit: Visit, run_id: object) -> types.CallToolResult:
    if not isinstance(run_id, str):
        return tool_result(Reply("error", "Give `id`, from the answer that said that the call was pending."))
    try:
        await visit.require_own(run_id)
    except NotFound as refusal:
        return tool_result(Reply("error", str(refusal)))
    return tool_result(await visit.wait(run_id), run_id)


async def _as_protocol_errors(ctx: Context, call_next: CallNext) -> HandlerResult:
    """The SDK would send an exception's own text, and none of these may read as if a write had failed."""
    try:
        return await call_next(ctx)
    except (DatabaseAway, TemporalAway, NoSuchRun) as error:
        log.warning("A gateway's request was put off: %s", error)
        raise MCPError(types.INTERNAL_ERROR, _SEND_AGAIN) from None
    except Refused as refusal:
        raise MCPError(types.INVALID_PARAMS, str(refusal)) from None
    except (MCPError, ValidationError):
        raise
    except Exception:
        log.exception("Stead met a bug of its own in a gateway's request")
        raise MCPError(types.INTERNAL_ERROR, _SEND_AGAIN) from None
