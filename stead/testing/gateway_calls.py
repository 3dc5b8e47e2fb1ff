"""Starts a gateway's call for a test. It declares MCP's tasks, so that a call which waits is answered at once."""

from typing import Any

import httpx2

from stead.core.errors import SteadError
from stead.core.gateway import RUN_ID, TASKS

_PROTOCOL = "2026-07-28"


def start(url: str, key: str, tool: str, arguments: dict[str, Any]) -> str:
    """Returns the id of the call's run. Raises `SteadError` if the gateway started none."""
    meta = {
        "io.modelcontextprotocol/protocolVersion": _PROTOCOL,
        "io.modelcontextprotocol/clientCapabilities": {"extensions": {TASKS: {}}},
    }
    request = {"id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments, "_meta": meta}}
    headers = {
        "Authorization": f"Bearer {key}",
        "MCP-Protocol-Version": _PROTOCOL,
        "Mcp-Method": "tools/call",
        "Mcp-Name": tool,
    }
    response = httpx2.post(url, json={"jsonrpc": "2.0", **request}, headers=headers, timeout=60, trust_env=False)
    result = response.json().get("result", {})
    if run_id := result.get("taskId") or result.get("_meta", {}).get(RUN_ID):
        return str(run_id)
    raise SteadError(f"The gateway refused the call of {tool}: {response.text}")
