"""The same read as a Python tool, and as the tool of another server."""

import os

from benchmarks.gateway.upstream import look_up
from stead import MCP, Gateway, tool

own = Gateway(name="own", tools=[tool(effect="read")(look_up)])
proxy = Gateway(
    name="proxy", tools=[MCP(url=os.environ["UPSTREAM"], options={"look_up": {"effect": "read", "outbound": False}})]
)
