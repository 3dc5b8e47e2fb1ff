"""The client commands, against a running API."""

import asyncio
import json
import os
import pty
import subprocess
import sys

import pytest

from stead import Ask, tool
from stead.testing import Call, Reply
from tests.harness import eventually, make_agent, unique
from tests.outside import SEND, Outside

HOSTILE = "\x1b[2J[bold]\u202egnp.exe"


@pytest.fixture
async def refunding(stead, cli):
    @tool(effect="irreversible", trusted=True)
    def refund(amount: int, note: str) -> str:
        """Send money back."""
        return f"Paid {amount}. {note}"

    agent = make_agent(refund)
    stead.model.script(
        [Reply(HOSTILE, Call("refund", amount=100, note=HOSTILE)), lambda request: request.results[0].text]
    )
    await stead.serve(agent)
    cli.env |= {"STEAD_URL": stead.url, "STEAD_API_KEY": stead.key}
    return agent


async def test_run_is_listed_edited_and_shown_with_its_text_kept_as_text(stead, cli, refunding):
    run_id = (await cli("run", refunding.name, HOSTILE, "--detach")).strip()
    review = await stead.review(run_id)

    listed = await cli("reviews", "--run", run_id)
    await cli("approve", run_id, "--arguments", '{"amount": 40}', "--by", "on-call")
    again = await cli("reject", review["id"], expect=1)
    shown = await cli("show", run_id, "--follow")
    (as_json,) = json.loads(await cli("runs", "--agent", refunding.name, "--json"))

    assert review["id"] in listed
    assert again == "stead: Already decided: approve, by on-call.\n"
    assert "Paid 40." in shown
    assert 'by on-call (api), edited to {"amount": 40' in shown
    assert as_json["effects"][0]["arguments"] == {"amount": 40, "note": HOSTILE}
    for printed in (listed, shown):
        assert "\\x1b[2J[bold]\\u202e" in printed
        assert not {"\x1b", "\u202e"} & set(printed)


async def test_run_offers_the_approval_in_the_terminal(stead, cli, refunding):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "stead", "run", refunding.name, "Refund it."]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=cli.env) as process:
        os.set_blocking(ours, False)
        screen = bytearray()

        def shows(text, times=1):
            try:
                screen.extend(os.read(ours, 65536))
            except BlockingIOError:
                return screen.count(text) >= times

        try:
            for times, typed in enumerate([b"abort\n", b"a\n"], start=1):
                await eventually(lambda times=times: shows(b"[a]pprove", times))
                os.write(ours, typed)
            await eventually(lambda: shows(b"resolved") and process.poll() is not None)
        finally:
            process.kill()
            await asyncio.to_thread(process.wait)
            os.close(ours)
            os.close(theirs)

    assert (process.returncode, b"Paid 100." in screen) == (0, True)


async def test_key_made_by_the_command_has_only_its_role(cli, refunding):
    key = (await cli("keys", "create", "reader", "--role", "review")).strip()

    assert "role submit" in await cli("run", refunding.name, "Go.", STEAD_API_KEY=key, expect=1)


async def test_lists_take_a_tenant_and_a_time(stead, cli, refunding):
    tenant = unique("tenant")
    api = await stead.key_for(tenant, ("submit", "admin"))
    await stead.review(await stead.submit(refunding))
    await api.review(await api.submit(refunding))
    await api.post("memories", user="ann", text="Likes tea.")

    for command in (["runs"], ["reviews"], ["stats"], ["keys", "list"], ["memory", "list"]):
        recent = await cli(*command, "--tenant", tenant, "--since", "2001-01-01T09:00+01:00", "--json")
        old = await cli(*command, "--tenant", tenant, "--until", "2001-01-01", "--json")

        assert (len(json.loads(recent)), json.loads(old)) == (1, []), command
    await cli("runs", "--since", "yesterday", expect=2)


async def test_edited_review_is_approved_only_by_its_revision(stead, cli):
    ann, bob = [await stead.key_for(name=name) for name in ("ann", "bob")]
    run = await stead.start(make_agent(Outside().send(approval=Ask(count=2))), [SEND, "Done."])
    review = await stead.review(run)
    await ann.decide(review, arguments={"to": "cat"})
    cli.env |= {"STEAD_URL": stead.url, "STEAD_API_KEY": bob.key}

    assert "1 of 2, by ann" in await cli("reviews", "--mine", "--run", run["id"])
    assert "--revision 1" in await cli("approve", review["id"], expect=1)
    await cli("approve", review["id"], "--revision", "1")

    assert [effect["arguments"] for effect in (await stead.ended(run))["effects"]] == [{"to": "cat"}]
