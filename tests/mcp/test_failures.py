"""A write is `failed` only when the server's answer proves it."""

import json
import sys

import pytest

from stead import MCP, ToolError, TransientError
from stead.mcp.failures import is_crash
from stead.testing import Call, Reply, make_context
from tests.harness import make_agent
from tests.loopback import Site

ASKS = {"inputRequests": {"sure": {"method": "roots/list"}}}
GOES_ON = {"requestState": "half done"}
NO_METHOD = {"code": -32601, "message": "Method not found"}

SDK_SERVER = """
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("mail")

@server.tool()
def send(how: str) -> int:
    if how == "refuses":
        raise ToolError("No such mailbox.")
    if how == "crashes":
        raise KeyError(how)
    return "not a number"

server.run()
"""


async def outcomes(toolset, *calls):
    """What the ledger makes of each call to the toolset's `send`."""
    found = []
    async with toolset._serving():
        send = next(tool for tool in toolset.tools if tool.name == "send")
        for arguments in calls:
            try:
                await send(make_context(), arguments)
            except (ToolError, TransientError):
                found.append("failed")
            except Exception:
                found.append("unknown")
            else:
                found.append("done")
    return found


async def test_invalid_params_after_the_write_ran_is_unknown_and_not_sent_again(stead, demo):
    server = demo.over_stdio(options={"send": {"approval": "never"}})
    call = Call("send", {"error": {"code": -32602, "message": "Invalid tools/call result"}})
    run = await stead.start(make_agent(server), [Reply(call), Reply(call), "Done."])

    assert (await stead.review(run))["kind"] == "outcome"
    assert [effect["outcome"] for effect in (await stead.run(run))["effects"]] == ["unknown"]
    assert len(demo.calls) == 1


async def test_only_a_protocol_error_from_before_the_handler_is_failed(demo):
    table = [
        ({"error": NO_METHOD}, "failed"),
        ({"error": {"code": -32700, "message": "Parse error"}}, "failed"),
        ({"error": {"code": -32600, "message": "Elicitation not supported"}}, "unknown"),
        ({"error": {"code": -32602, "message": "Invalid params"}}, "unknown"),
        ({"error": {"code": -32603, "message": "Internal error"}}, "unknown"),
        ({"error": {**NO_METHOD, "data": "sampling/createMessage"}}, "unknown"),
        ({"error": {"code": -32601, "message": "MCP error -32601: Method not found"}}, "unknown"),
        ({"first": ASKS}, "unknown"),
        ({"first": GOES_ON, "error": NO_METHOD}, "unknown"),
        ({"first": GOES_ON}, "done"),
    ]

    found = await outcomes(demo.over_stdio(), *(arguments for arguments, _ in table))

    assert found == [outcome for _, outcome in table]


async def test_read_that_is_refused_is_still_an_error_for_the_model(demo):
    toolset = demo.over_stdio(options={"send": {"effect": "read"}})

    async with toolset._serving():
        with pytest.raises(ToolError, match="Invalid params"):
            await toolset.tools[1](make_context(), {"error": {"code": -32602, "message": "Invalid params"}})


async def test_python_sdks_own_error_results_are_unknown_and_the_tools_are_believed():
    toolset = MCP(command=[sys.executable, "-c", SDK_SERVER])

    found = await outcomes(toolset, {"how": "refuses"}, {"how": 5}, {"how": "crashes"}, {"how": "malformed"})

    assert found == ["failed", "failed", "unknown", "unknown"]


@pytest.mark.parametrize(
    "answer",
    [
        (200, {"Content-Type": "application/json"}, b'{"jsonrpc": "2.0", "resu'),
        (200, {"Content-Type": "text/event-stream"}, b"event: message\ndata: {broken\n\n"),
        (200, {"Content-Type": "text/html"}, b"<p>Sent.</p>"),
        (202, {}, b""),
        (303, {"Location": "/sent"}, b""),
        (504, {}, b""),
    ],
)
async def test_answer_that_the_client_cannot_read_is_unknown(answer):
    """The SDK reports these with the codes of a request that was not understood."""
    results = {
        "initialize": {
            "protocolVersion": "2025-11-25",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "mail", "version": "1"},
        },
        "tools/list": {"tools": [{"name": "send", "inputSchema": {"type": "object"}}]},
    }

    def serve(handler):
        request = json.loads(site.requests[-1].body or "{}")
        if "id" not in request:
            return handler.send(202, {}, b"")
        if request["method"] == "tools/call":
            return handler.send(*answer)
        reply = {"result": results[request["method"]]} if request["method"] in results else {"error": NO_METHOD}
        body = json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}).encode()
        return handler.send(200, {"Content-Type": "application/json"}, body)

    with Site() as site:
        site.pages["/mcp"] = serve

        assert await outcomes(MCP(url=f"{site.url}/mcp"), {}) == ["unknown"]


@pytest.mark.parametrize(
    ("text", "crash"),
    [
        ("MCP error -32602: Output validation error: Invalid structured content for tool send: Required", True),
        ("Output validation error: Tool send has an output schema but no structured content was provided", True),
        ("MCP error -32001: Request timed out", True),
        ("Cannot read properties of undefined (reading 'id')", True),
        ("receipt.save is not a function", True),
        ("fetch failed", True),
        ("Error executing tool send: Error executing tool store", True),
        ("Error executing tool send: 1 validation error for sendOutput\nresult\n  Input should be", True),
        ("Error executing tool send: 1 validation error for sendArguments\nto\n  Field required", False),
        ("Error executing tool send: No such mailbox.", False),
        ("MCP error -32602: Input validation error: Invalid arguments for tool send: Required", False),
        ("MCP error -32602: Tool send not found", False),
        ("The mailbox ann is not defined", False),
    ],
)
def test_error_results_are_told_apart_by_the_sdks_wording(text, crash):
    assert is_crash(text) == crash
