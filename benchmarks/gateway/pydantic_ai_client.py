"""A pydantic-ai agent with a scripted model. Its app starts it afresh whenever a lost connection ends its run.

Usage: python pydantic_ai_client.py URL TOKEN, with the key in GATEWAY_KEY
"""

import asyncio
import json
import os
import sys

from pydantic_ai import Agent, ModelMessage, ModelResponse, TextPart, ToolCallPart, ToolReturnPart
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.models.function import AgentInfo, FunctionModel

url, token = sys.argv[1:]


def model(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
    last = messages[-1].parts[-1]
    if not isinstance(last, ToolReturnPart):
        return ModelResponse([ToolCallPart("gated_unkeyed", {"token": token})])
    if isinstance(last.content, dict) and last.content["status"] == "pending":
        return ModelResponse([ToolCallPart("get_result", {"id": last.content["id"]})])
    return ModelResponse([TextPart(str(last.content))])


async def main() -> None:
    for broken in range(300):
        toolset = MCPToolset(url, headers={"Authorization": f"Bearer {os.environ['GATEWAY_KEY']}"})
        try:
            result = await Agent(FunctionModel(model), toolsets=[toolset]).run("Make the write.")
        except Exception as error:
            print(repr(error), file=sys.stderr)
            await asyncio.sleep(0.5)
        else:
            print(json.dumps({"broken": broken, "answer": result.output}))
            return
    sys.exit(1)


asyncio.run(main())
