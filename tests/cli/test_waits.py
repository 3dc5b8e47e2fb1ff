"""Waits, held repeats and questions, on the command line."""

import asyncio
import re
import sys

import pytest

from stead import Loops, tool
from stead.testing import Call, Reply
from tests.bank import PAY, Bank, pending
from tests.harness import eventually, make_agent
from tests.outside import Outside, outcomes


@pytest.fixture(autouse=True)
def signed_in(stead, cli):
    cli.env |= {"STEAD_URL": stead.url, "STEAD_API_KEY": stead.key}


async def test_wait_for_a_worker_is_shown_and_followed_and_so_is_a_held_repeat(stead, cli):
    agent = make_agent(Outside().send(approval="never"))
    stead.model.script([Reply(Call("send", to="ann")), Reply(Call("send", to="ann")), "Done."])
    await stead.serve(agent)
    await stead.stop_workers()
    run = await stead.submit(agent)

    async def waiting_for():
        return (await stead.run(run))["waiting_for"]

    (wait,) = await eventually(waiting_for)
    assert wait["summary"] in await cli("show", run["id"])

    command = [sys.executable, "-m", "stead", "show", run["id"], "--follow"]
    following = await asyncio.create_subprocess_exec(*command, env=cli.env, stdout=asyncio.subprocess.PIPE)
    try:
        first = (await following.stdout.readline()).decode()
        await stead.serve(agent)
        rest = (await following.communicate())[0].decode()
    finally:
        if following.returncode is None:
            following.kill()

    assert first.strip().startswith("Waiting for a worker (since ")
    assert wait["summary"] in first
    assert "not run again: the identical call to send has just succeeded" in rest


async def test_question_for_staff_is_named_so_and_takes_an_untrusted_answer(stead, cli):
    @tool(effect="read", trusted=True)
    def look(page: int) -> str:
        raise RuntimeError("The index is down.")

    script = [*(Reply(Call("look", page=page)) for page in range(Loops().failures)), "Done."]
    run = await stead.start(make_agent(look, loops=Loops(on_failures="ask")), script)
    review = await stead.review(run)
    assert (await stead.run(run))["taint"] is None

    assert "for staff" in await cli("reviews", "--run", run["id"])
    await cli("answer", review["id"], "The vendor says to wait.", "--untrusted")

    assert (await stead.ended(run))["taint"] == "a message"


async def test_pending_call_is_shown_with_its_key_and_settled(stead, cli):
    bank = Bank()
    run = await pending(stead, await stead.start(make_agent(bank.pay), [PAY, "Paid."]))

    shown = await cli("show", run["id"])
    await cli("callback", bank.key(), "--result", '{"paid": 5}')

    assert re.search(f"Waiting for +a callback .* with the key {bank.key()}", shown)
    assert outcomes(await stead.ended(run)) == ["done"]
