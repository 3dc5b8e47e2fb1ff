"""pydantic-ai on DBOS. The tool is a step, so that its result is recorded as the others' are."""

import os

from dbos import DBOS
from pydantic_ai import Agent, UsageLimits
from pydantic_ai.durable_exec.dbos import DBOSDurability
from pydantic_ai.models.anthropic import AnthropicModel

from benchmarks.speed.peers.serving import serve
from benchmarks.speed.work import INSTRUCTIONS, MODEL, read_page

DBOS(config={"name": "reader", "system_database_url": os.environ["DATABASE_URL"], "enable_otlp": False})

agent = Agent(
    AnthropicModel(MODEL),
    name="reader",
    instructions=INSTRUCTIONS,
    tools=[DBOS.step()(read_page)],
    capabilities=[DBOSDurability()],
)


@DBOS.workflow()
async def run(goal: str) -> str:
    return (await agent.run(goal, usage_limits=UsageLimits(request_limit=None))).output


async def main() -> None:
    DBOS.launch()
    await serve(run)
