"""An MCP server for the tests. FOLDER/tools.json says what it lists, and FOLDER/calls.log what it was asked.

Usage: demo_server.py FOLDER [PORT [legacy | sse]]. Without a port it speaks stdio.
"""

import asyncio
import json
import os
import sys
from pathlib import Path

import mcp_types as types
import uvicorn
from mcp import MCPError
from mcp.server import Server
from mcp.server.sse import SseServerTransport
from mcp.server.stdio import stdio_server
from starlette.responses import JSONResponse

FOLDER = Path(sys.argv[1])
PAGE = 2


async def list_tools(ctx, params):
    tools = json.loads((FOLDER / "tools.json").read_text())
    start = int(params.cursor) if params and params.cursor else 0
    page = [
        types.Tool.model_validate({"inputSchema": {"type": "object"}, **tool}) for tool in tools[start : start + PAGE]
    ]
    return types.ListToolsResult(tools=page, next_cursor=str(start + PAGE) if tools[start + PAGE :] else None)


async def call_tool(ctx, params):
    arguments = params.arguments or {}
    with (FOLDER / "calls.log").open("a") as log:
        print(json.dumps([params.name, os.getpid()]), file=log)
    if arguments.get("die"):
        os._exit(1)
    if "error" in arguments and (params.request_state or "first" not in arguments):
        raise MCPError(**arguments["error"])
    if "first" in arguments and not params.request_state:
        return types.InputRequiredResult.model_validate(arguments["first"])
    if arguments.get("hang"):
        await asyncio.Event().wait()
    said = {"content": [{"type": "text", "text": f"{params.name} ran. {os.environ.get('API_TOKEN', '')}"}]}
    if (prepared := FOLDER / "result.txt").exists():
        said = {"content": [{"type": "text", "text": prepared.read_text()}]}
    return types.CallToolResult.model_validate(arguments.get("result", said))


server = Server("demo", on_list_tools=list_tools, on_call_tool=call_tool)


async def over_stdio():
    async with stdio_server() as (read, write):
        await server.run(read, write, server.create_initialization_options())


def sse_app():
    transport = SseServerTransport("/messages/")

    async def app(scope, receive, send):
        if scope["type"] != "http":
            return
        if scope["path"] == "/messages/":
            await transport.handle_post_message(scope, receive, send)
        elif scope["method"] == "GET":
            async with transport.connect_sse(scope, receive, send) as (read, write):
                await server.run(read, write, server.create_initialization_options())
        else:
            await JSONResponse({}, 405)(scope, receive, send)

    return app


def over_http(port, legacy):
    inner = sse_app() if "sse" in sys.argv else server.streamable_http_app()

    async def app(scope, receive, send):
        headers = dict(scope.get("headers", ()))
        if scope["type"] == "http" and headers.get(b"authorization") != b"Bearer open-sesame":
            await JSONResponse({}, 401)(scope, receive, send)
        elif legacy and headers.get(b"mcp-protocol-version", b"") >= b"2026":
            error = {"code": -32600, "message": "Unsupported protocol version"}
            await JSONResponse({"jsonrpc": "2.0", "id": None, "error": error}, 400)(scope, receive, send)
        else:
            await inner(scope, receive, send)

    uvicorn.run(app, host="127.0.0.1", port=port, log_level="critical", ws="none")


if len(sys.argv) > 2:
    over_http(int(sys.argv[2]), "legacy" in sys.argv)
else:
    asyncio.run(over_stdio())
