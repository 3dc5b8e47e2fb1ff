"""A caller's arguments vouch for nothing."""

import pytest

from tests.engine.calls.test_vouching import ANN, READ, agent, asked, send, step, unvouched
from tests.mcp_client import run_id


async def test_untrusted_callers_write_asks_whatever_its_targets(stead, serve):
    door = await serve(send)

    review = await stead.review(run_id(await door.send("send", to=ANN)))

    assert unvouched([review]) == [ANN]


@pytest.mark.parametrize("trusted", [False, True])
async def test_agent_behind_a_gateway_has_its_instructions_and_not_the_callers_goal(stead, serve, trusted):
    behind = agent(instructions="Copy desk-4.")
    stead.model.script([READ, step("send", to="desk-4"), step("send", to=ANN), "Done."])
    door = await serve(agents=[behind], trusted=trusted)

    reviews = await asked(stead, run_id(await door.send(behind.name, goal=f"Tell {ANN} now.")))

    assert unvouched(reviews) == [ANN]
