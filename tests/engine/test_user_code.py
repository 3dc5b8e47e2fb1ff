"""Each kind of users' code is refused once three workers have been lost in it. tests/faults really kills some."""

from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel

from stead import tool
from stead.store import hook_attempts
from tests.harness import make_agent, unique
from tests.outside import SEND, Outside, until


def attached(kind, ran, *acts):
    send = Outside().send(*acts, timeout=1)
    getattr(send, kind)(lambda *_: ran.append(kind))
    return make_agent(send, name="poisoned")


def validated(ran):
    @tool(effect="write")
    def send(to: Annotated[str, AfterValidator(ran.append)]) -> None: ...

    return make_agent(send, name="poisoned")


def with_model(field, ran):
    class Order(BaseModel):
        n: Annotated[int, AfterValidator(ran.append)]

    return make_agent(Outside().send(), name="poisoned", **{field: Order})


def with_hook(field, ran):
    return make_agent(Outside().send(), name="poisoned", **{field: lambda *_: ran.append(field)})


CASES = [
    (
        "the approval rule of send",
        lambda ran: make_agent(Outside().send(approval=lambda *_: ran.append(1)), name="poisoned"),
    ),
    ("the check hook of send", lambda ran: attached("check", ran)),
    ("the reconcile hook of send", lambda ran: attached("reconcile", ran, [ConnectionResetError()])),
    ("the validators of send", validated),
    ("the validators of Order", lambda ran: with_model("input", ran)),
    ("the validators of Order", lambda ran: with_model("output", ran)),
    ("the on_goal hook of poisoned", lambda ran: with_hook("on_goal", ran)),
    ("the check of poisoned's answers", lambda ran: with_hook("verify", ran)),
    ("the filter of poisoned's answers", lambda ran: with_hook("on_answer", ran)),
]


@pytest.mark.parametrize(("name", "make"), CASES, ids=[name for name, _ in CASES])
async def test_code_that_three_workers_were_lost_in_is_not_run_again(stead, name, make):
    ran = []
    agent = make(ran)
    stead.model.script([SEND, *['{"n": 1}'] * 3])
    await stead.serve(agent)
    await stead.stop_workers()
    run = await stead.submit(agent, input={"n": 1})
    async with stead.db.connection() as connection:
        for _ in range(3):
            await hook_attempts.begin(connection, unique("attempt"), run["id"], name, unique("worker"))

    await stead.serve(agent)
    await until(stead, run, lambda now: now["status"] != "running")

    assert ran == []
