"""pydantic-ai on Temporal."""

from pydantic_ai import Agent, UsageLimits
from pydantic_ai.durable_exec.temporal import PydanticAIPlugin, PydanticAIWorkflow, TemporalDurability
from pydantic_ai.models.anthropic import AnthropicModel
from temporalio import workflow

from benchmarks.speed.peers.on_temporal import serve_workflow
from benchmarks.speed.work import INSTRUCTIONS, MODEL, read_page

agent = Agent(
    AnthropicModel(MODEL),
    name="reader",
    instructions=INSTRUCTIONS,
    tools=[read_page],
    capabilities=[TemporalDurability()],
)


@workflow.defn
class PydanticAI(PydanticAIWorkflow):
    __pydantic_ai_agents__ = (agent,)

    @workflow.run
    async def run(self, goal: str) -> str:
        return (await agent.run(goal, usage_limits=UsageLimits(request_limit=None))).output


async def main() -> None:
    await serve_workflow(PydanticAI, [], [PydanticAIPlugin()])
