"""A gateway's tools, as MCP lists them."""

from typing import Any

from stead.core.gateway import GET_RESULT
from stead.core.records import AgentCard, OfferedAgent, ToolCard

INSTRUCTIONS = (
    "These tools are behind Stead, which may ask a person before it runs a call. A call that has not finished answers"
    f' {{"status": "pending", "id": ...}}. Stead goes on with it, and {GET_RESULT} gives its result. The same write'
    " with the same arguments, within ten minutes of its success, is not made again: you get the first one's result."
)

_GET_RESULT = {
    "name": GET_RESULT,
    "description": (
        'Get the result of a call that answered {"status": "pending", "id": ...}. It waits about 20 seconds. If the'
        " call is still pending then, ask again, or tell the user what it waits for."
    ),
    "inputSchema": {
        "type": "object",
        "properties": {"id": {"type": "string", "description": "The `id` from the pending answer."}},
        "required": ["id"],
        "additionalProperties": False,
    },
    "annotations": {"readOnlyHint": True, "destructiveHint": False, "idempotentHint": True, "openWorldHint": True},
}


def tools_of(card: AgentCard, tenant: str) -> list[dict[str, Any]]:
    """None has an output schema, since any of them may answer that it is pending."""
    assert card.gateway
    return [*map(_of_tool, card.tools), *map(_of_agent, card.gateway.agents_for(tenant)), _GET_RESULT]


def _of_tool(tool: ToolCard) -> dict[str, Any]:
    is_read = tool.effect == "read"
    annotations = {
        "readOnlyHint": is_read,
        "destructiveHint": tool.effect == "irreversible",
        # Stead's `idempotent` is about one key. MCP's is about the arguments, and a later call gets a new key.
        "idempotentHint": is_read,
        "openWorldHint": tool.writes or tool.outbound or not tool.trusted,
    }
    return _listed(tool.name, tool.description, tool.input_schema, annotations)


def _of_agent(agent: OfferedAgent) -> dict[str, Any]:
    annotations = {"readOnlyHint": False, "destructiveHint": True, "idempotentHint": False, "openWorldHint": True}
    return _listed(agent.tool, agent.description, agent.input_schema, annotations)


def _listed(name: str, description: str, schema: dict[str, Any], annotations: dict[str, bool]) -> dict[str, Any]:
    return {"name": name, "description": description, "inputSchema": schema, "annotations": annotations}
