"""An MCP server of the official SDK with one read. Usage: python -m benchmarks.gateway.upstream PORT"""

import sys

from mcp.server.mcpserver import MCPServer
from starlette.responses import Response


def look_up(order: str) -> str:
    """Find an order."""
    return f"{order}: " + "shipped " * 250


if __name__ == "__main__":
    server = MCPServer("orders", log_level="WARNING")
    server.tool()(look_up)

    @server.custom_route("/readyz", methods=["GET"])
    async def ready(request: object) -> Response:
        return Response()

    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]), json_response=True)
