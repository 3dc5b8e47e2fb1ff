"""MCP's tasks extension. A task is a call's run, under the run's id."""

from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any

import mcp_types as types
from mcp import MCPError, Method
from mcp.server import Server, ServerRequestContext
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ConfigDict

from stead.api.gateway.calls import Visit
from stead.api.gateway.results import tool_result
from stead.core.errors import Conflict
from stead.core.gateway import TASKS
from stead.gateway.replies import CallRecord, Reply

_POLL_MILLISECONDS = 1000

Context = ServerRequestContext[Any, Any]


class _Params(types.RequestParams):
    task_id: str


class _Result(types.Result):
    model_config = ConfigDict(extra="allow")


def add_to(server: Server[Any], visit: Visit) -> None:
    server.extensions[TASKS] = {}
    for name, handler in (("tasks/get", _get), ("tasks/update", _update), ("tasks/cancel", _cancel)):
        server.add_method(Method(name, _Params, _Result, name_param="taskId"), partial(handler, visit))


def are_understood(ctx: Context) -> bool:
    capabilities = ctx.session.client_capabilities
    declared = capabilities.extensions if capabilities else None
    return ctx.protocol_version in MODERN_PROTOCOL_VERSIONS and TASKS in (declared or {})


def created(record: CallRecord, reply: Reply) -> dict[str, Any]:
    return {"resultType": "task", **_task(record, reply)}


async def _get(visit: Visit, ctx: Context, params: _Params) -> _Result:
    await _check(visit, ctx, params)
    record, reply = await visit.look(params.task_id)
    task = _task(record, reply)
    if task["status"] == "completed":
        task["result"] = tool_result(reply, record.run.id).model_dump(mode="json", by_alias=True, exclude_none=True)
    return _Result.model_validate(task)


async def _update(visit: Visit, ctx: Context, params: _Params) -> _Result:
    """A task never asks its client for input, so there is nothing that this could answer, least of all a review."""
    await _check(visit, ctx, params)
    return _Result()


async def _cancel(visit: Visit, ctx: Context, params: _Params) -> _Result:
    await _check(visit, ctx, params)
    with suppress(Conflict):  # It has ended.
        await visit.cancel(params.task_id)
    return _Result()


async def _check(visit: Visit, ctx: Context, params: _Params) -> None:
    if ctx.protocol_version not in MODERN_PROTOCOL_VERSIONS:
        raise MCPError(types.METHOD_NOT_FOUND, "Method not found")
    if not are_understood(ctx):
        required: dict[str, Any] = {"requiredCapabilities": {"extensions": {TASKS: {}}}}
        raise MCPError(types.MISSING_REQUIRED_CLIENT_CAPABILITY, f"This needs the extension {TASKS}.", required)
    await visit.require_own(params.task_id)


def _task(record: CallRecord, reply: Reply) -> dict[str, Any]:
    """No task is `failed`, which would say that nothing happened. Nor is one `cancelled` if anything may have."""
    run = record.run
    task = {
        "taskId": run.id,
        "status": "completed",
        "createdAt": run.created_at.isoformat(),
        "lastUpdatedAt": (run.ended_at or datetime.now(UTC)).isoformat(),
        "ttlMs": None,
        "pollIntervalMs": _POLL_MILLISECONDS,
    }
    if reply.status == "pending":
        return task | {"status": "working", "statusMessage": reply.why}
    if reply.status == "error" and run.reason == "cancelled" and not record.has("done", "partial", "undone"):
        return task | {"status": "cancelled", "statusMessage": reply.text}
    return task
