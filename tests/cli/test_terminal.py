"""What a terminal is sent. The commands run in this process, and their output says that it is one."""

import asyncio
import io
import json
import os
import re
from contextlib import redirect_stderr, redirect_stdout
from unittest.mock import patch

import pytest

from stead import tool
from stead.cli import app
from stead.cli.output import print_table
from stead.testing import Call, Reply
from tests.client.test_faults import RUN, delta, document, event, frames
from tests.harness import make_agent, unique
from tests.loopback import Site

HOSTILE = "\x1b]0;title\x07\x9b2J\r[link=x]:smile:\u202egnp\u200b"
UNSEEN = "\u3164\ufe0f\U000e0101"
RICHS_OWN = r"\x1b\[[0-9;]*m"


class Terminal(io.StringIO):
    def isatty(self):
        return True


async def on_terminal(url, key, *arguments):
    env = {"STEAD_URL": url, "STEAD_API_KEY": key, "TERM": "xterm", "COLUMNS": "400", "LINES": "10"}
    screen = Terminal()
    with patch.dict(os.environ, env, clear=True), redirect_stdout(screen), redirect_stderr(screen):
        await asyncio.to_thread(app, list(arguments), standalone_mode=False)
    return re.sub(RICHS_OWN, "", screen.getvalue())


async def test_every_command_keeps_text_as_text(stead):
    @tool(effect="irreversible", summary="Send {note}", risk=HOSTILE)
    def send(note: str) -> str:
        """Send a note."""
        return HOSTILE

    agent, user = make_agent(send), unique("user")
    script = [Reply(HOSTILE, Call("send", note=HOSTILE + UNSEEN)), HOSTILE]
    run = (await stead.start(agent, script, goal=HOSTILE))["id"]
    await stead.review(run)

    async def shown(*arguments):
        screen = await on_terminal(stead.url, stead.key, *arguments)
        assert not set("\x1b\x07\x9b\r\u202e\u200b") & set(screen), arguments
        return screen

    async def quotes(*arguments, text="[link=x]:smile:\\u202egnp\\u200b"):
        screen = await shown(*arguments)
        assert text in screen, arguments
        return screen

    assert not set(UNSEEN) & set(await quotes("reviews", "--run", run, text="\\u3164\\ufe0f\\U000e0101"))
    await quotes("approve", run, "--by", HOSTILE, "--arguments", json.dumps({"note": HOSTILE}))
    await quotes("show", run, "--follow")
    await quotes("runs", "--agent", agent.name)
    await quotes("runs", "--agent", agent.name, "--json")
    await quotes("undo", run)
    await quotes("eval", "record", run, text="[link=x]:smile:")
    forked = (await shown("fork", run, "--step", "0", "--detach")).strip()
    await stead.review(forked)
    await quotes("reject", forked, "--stop", "--text", HOSTILE)
    await stead.ended(forked)
    await quotes("show", forked)
    await quotes("memory", "add", HOSTILE, "--user", user)
    await quotes("memory", "list", "--user", user)
    await shown("keys", "create", HOSTILE, "--role", "review")
    await quotes("keys", "list")
    await quotes("stats", "--agent", agent.name, text=agent.name)
    await quotes("agents", text=agent.name)


@pytest.mark.parametrize("as_json", [False, True])
async def test_model_text_shows_while_it_is_written_and_is_then_wiped(as_json):
    failed, final = [delta(f"Wrong{HOSTILE}"), {"type": "reset"}], [delta("line\n" * 30 + "Right"), {"type": "reset"}]
    with Site() as site:
        site.pages["/v1/runs/run_1"] = document(RUN | {"status": "resolved", "output": "Stored."})
        site.pages["/v1/runs/run_1/events"] = frames(*failed, *final, event(1), {"type": "end"})
        screen = await on_terminal(site.url, "a-key", "show", "run_1", "--follow", *["--json"] * as_json)

    if as_json:
        assert json.loads(screen)["output"] == "Stored."
        return
    previews, _, kept = screen.rpartition("\x1b[2K")
    assert "Wrong\\x1b]0;title\\x07" in previews and "Right" in previews
    assert "line\n" * 10 not in previews  # More than the screen holds could not be wiped.
    assert ("Stored." in kept, "Right" in kept, "\x07" in screen) == (True, False, False)


@pytest.mark.parametrize(
    ("width", "lines"),
    [
        (40, ["run run_0123456789abcdef01234567", "effect refund(amount=120)"]),
        (60, ["run effect", "run_0123456789abcdef01234567 refund(amount=120)"]),
    ],
)
def test_table_keeps_ids_and_amounts_whole(width, lines):
    with (
        patch.dict(os.environ, {"TERM": "xterm", "COLUMNS": str(width)}, clear=True),
        redirect_stdout(Terminal()) as screen,
    ):
        print_table(("run", "effect"), [("run_0123456789abcdef01234567", "refund(amount=120)")], "No writes.")

    shown = re.sub(RICHS_OWN, "", screen.getvalue()).strip()
    assert [" ".join(line.split()) for line in shown.splitlines()] == lines
