"""LangGraph, with the Postgres checkpointer writing before each next node."""

import os
import uuid

from langchain_anthropic import ChatAnthropic
from langchain_core.messages import SystemMessage
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool

from benchmarks.speed.peers.serving import serve
from benchmarks.speed.work import INSTRUCTIONS, MODEL, read_page


async def main() -> None:
    model = ChatAnthropic(model=MODEL, max_tokens=8192).bind_tools([read_page])

    async def ask(state: MessagesState) -> dict:
        return {"messages": [await model.ainvoke([SystemMessage(INSTRUCTIONS), *state["messages"]])]}

    graph = StateGraph(MessagesState).add_node("model", ask).add_node("tools", ToolNode([read_page]))
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
    async with AsyncConnectionPool(os.environ["DATABASE_URL"], max_size=10, kwargs=options, open=False) as pool:
        await AsyncPostgresSaver(pool).setup()
        app = graph.compile()

        async def run(goal: str) -> str:
            # A saver makes its users take turns, so each run has its own, on the shared pool.
            saving = app.copy({"checkpointer": AsyncPostgresSaver(pool)})
            config = {"configurable": {"thread_id": uuid.uuid4().hex}, "recursion_limit": 10_000}
            state = await saving.ainvoke({"messages": [("user", goal)]}, config, durability="sync")
            return state["messages"][-1].text

        await serve(run)
