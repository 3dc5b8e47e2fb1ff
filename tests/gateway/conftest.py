import pytest

from stead import Gateway
from stead.api.gateway import calls
from stead.core.gateway import TASKS
from tests.harness import eventually, unique
from tests.mcp_client import connected, run_id


class Door:
    """A served gateway, as one caller sees it. Each call has a connection of its own."""

    def __init__(self, stead, gateway, api, query=""):
        self.stead, self.gateway, self.api, self.query = stead, gateway, api, query
        self.name = gateway.name

    def client(self, **options):
        return connected(self.api.url, self.api.key, self.name, query=self.query, **options)

    async def send(self, tool, /, **arguments):
        async with self.client() as client:
            return await client.call_tool(tool, arguments)

    async def call(self, tool, /, **arguments):
        """Send a call that needs no person, and collect its result."""
        return await self.collect(await self.send(tool, **arguments))

    async def collect(self, result):
        async def look():
            nonlocal result
            if (result.structured_content or {}).get("status") != "pending":
                return result
            result = await self.send("get_result", id=run_id(result))

        return await eventually(look)

    async def request(self, method, name, *, tasks=True, **params):
        """A request of the stateless protocol as it is on the wire, since the SDK's client has no tasks."""
        meta = {
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {"extensions": {TASKS: {}} if tasks else {}},
        }
        params = {"name" if method == "tools/call" else "taskId": name, **params, "_meta": meta}
        headers = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": method, "Mcp-Name": name}
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return (await self.api.http.post(f"/mcp/{self.name}", json=body, headers=headers)).json()

    async def another_caller(self, tenant="default"):
        return Door(self.stead, self.gateway, await self.stead.key_for(tenant, roles=["submit"]))

    def for_user(self, user):
        return Door(self.stead, self.gateway, self.api, f"?user={user}")


@pytest.fixture
def serve(stead, monkeypatch):
    """Serves a gateway whose callers are told at once that a call is pending."""
    monkeypatch.setattr(calls, "WAIT_SECONDS", 0)

    async def serve(*tools, tenant="default", **options):
        gateway = Gateway(name=unique("gateway"), tools=list(tools), **options)
        await stead.serve(gateway)
        return Door(stead, gateway, await stead.key_for(tenant, roles=["submit"]))

    return serve
