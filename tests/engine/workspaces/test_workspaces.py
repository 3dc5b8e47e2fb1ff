"""A conversation's workspace, through the real service."""

import asyncio
import threading

import pytest

from stead import Context, ToolError, TransientError, tool
from stead.builtins import Sandbox
from stead.testing import Call, Reply
from tests.harness import eventually, make_agent, unique


def shell(command):
    return Reply(Call("shell", command=command))


@tool(effect="read", trusted=True)
def names(ctx: Context) -> str:
    return " ".join(sorted(path.name for path in ctx.workspace.iterdir()))


async def test_workspace_survives_a_move_to_a_worker_with_an_empty_disk(stead):
    folders, name = [], unique("agent")

    def fill(ctx):
        folders.append(ctx.workspace)
        (ctx.workspace / "gone").write_text("from the setup")

    script = [
        shell("mkdir -p bin empty; echo 'echo it runs' > bin/go; chmod +x bin/go; ln -s bin/go link; rm gone"),
        Reply(Call("ask_user", question="Go on?")),
        shell("./link; ls"),
        "Done.",
    ]
    run = await stead.start(make_agent(Sandbox(setup=fill), name=name), script)
    question = await stead.review(run)
    await stead.stop_workers()
    assert not folders[0].parent.exists()

    await stead.serve(make_agent(Sandbox(setup=fill), name=name))
    await stead.decide(question, "answer", text="Yes.")
    await stead.ended(run)
    assert "it runs\nbin\nempty\nlink\n[Exit status 0.]" in stead.results()[0].text
    assert len(folders) == 1


async def test_attempt_cut_off_with_its_worker_leaves_no_trace(stead):
    attempts = []

    @tool(effect="local", trusted=True)
    async def append(ctx: Context) -> str:
        with open(ctx.workspace / "log", "a") as log:
            log.write("attempt\n")
        attempts.append(ctx.workspace)
        if len(attempts) == 1:
            await asyncio.Event().wait()
        return (ctx.workspace / "log").read_text()

    agent = make_agent(Sandbox(), append)
    run = await stead.start(agent, [shell("echo first > log"), Reply(Call("append")), "Done."])
    await eventually(lambda: attempts)
    await stead.stop_workers()
    await stead.serve(agent)
    await stead.ended(run)
    assert stead.results()[0].text == "first\nattempt\n"


async def test_only_a_local_call_that_returns_changes_the_workspace(stead):
    failures = [TransientError("Again."), ToolError("No.")]

    @tool(effect="local", trusted=True)
    def fail(ctx: Context) -> None:
        (ctx.workspace / f"failed-{len(failures)}").touch()
        raise failures.pop(0)

    @tool(effect="read", trusted=True)
    def litter(ctx: Context) -> None:
        (ctx.workspace / "litter").touch()

    calls = [Call("fail"), Call("litter"), Call("write_file", path="kept", content=""), Call("names")]
    await stead.play(make_agent(Sandbox(), fail, litter, names), [Reply(*calls), "Done."])
    assert (failures, stead.results()[-1].text) == ([], "kept")


async def test_next_run_of_a_conversation_has_the_workspace_and_another_conversation_does_not(stead):
    agent, look = make_agent(Sandbox(), names), Reply(Call("names"))
    first = await stead.play(agent, [Reply(Call("write_file", path="mine", content="")), "Done.", look, "Done."])
    await stead.ended(await stead.post(f"runs/{first['id']}/messages", text="Look again."))
    assert stead.results()[0].text == "mine"

    stead.model.script([Reply(Call("list_files")), "Done."], match="Another")
    await stead.ended(await stead.submit(agent, "Another conversation."))
    assert "The folder is empty" in stead.results()[0].text


async def test_reads_of_one_step_share_one_setup(stead):
    everyone, setups = threading.Barrier(4, timeout=30), []

    async def fill(ctx):
        setups.append(ctx.input)
        (ctx.workspace / "note").write_text("filled")

    @tool(effect="read", trusted=True)
    def look(ctx: Context, n: int) -> str:
        everyone.wait()
        return (ctx.workspace / "note").read_text()

    script = [Reply(*(Call("look", n=n) for n in range(4))), "Done."]
    await stead.play(make_agent(Sandbox(setup=fill), look), script, input={"ticket": 7})
    assert ([result.text for result in stead.results()], setups) == (["filled"] * 4, [{"ticket": 7}])


async def test_only_changes_are_written_and_each_content_once(stead):
    script = [
        shell("echo same | tee a b; echo old > c"),
        Reply(Call("ask_user", question="Go on?")),
        shell("echo new > c"),
    ]
    run = await stead.start(make_agent(Sandbox()), [*script, "Done."])

    async def rows(table):
        found = await stead.sql(f"SELECT xmin::text, ctid FROM {table} WHERE conversation_id = $1", run["id"])
        return {tuple(row) for row in found}

    question = await stead.review(run)
    files, contents = await rows("workspace_files"), await rows("workspace_contents")
    await stead.decide(question, "answer", text="Yes.")
    await stead.ended(run)

    assert (len(files), len(files & await rows("workspace_files"))) == (3, 2)
    assert (len(contents), len(contents & await rows("workspace_contents"))) == (2, 1)
    assert len(await rows("workspace_contents")) == 2


async def test_call_that_overfills_the_workspace_fails_and_is_dropped(stead):
    script = [shell("touch kept"), shell("rm kept; head -c 1500000 /dev/zero > big"), Reply(Call("names")), "Done."]
    await stead.play(make_agent(Sandbox(workspace_mb=1), names), script)

    assert stead.results(2)[0].is_error
    assert "dropped, because the workspace would hold more than 1 MB" in stead.results(2)[0].text
    assert stead.results()[0].text == "kept"


@pytest.mark.parametrize(
    ("options", "call", "cause"),
    [
        ({"setup": ["true", "echo no such branch; exit 7"]}, Call("list_files"), "no such branch\\n[Exit status 7.]"),
        ({"setup": lambda ctx: 1 / 0}, Call("publish"), "ZeroDivisionError"),
        ({"setup": "sleep 20", "setup_seconds": 0.2}, Call("list_files"), "more than setup_seconds"),
        ({"setup": "head -c 1500000 /dev/zero > big", "workspace_mb": 1}, Call("publish"), "more than 1 MB"),
    ],
)
async def test_failing_setup_ends_the_run_with_its_cause(stead, options, call, cause):
    @tool(effect="write")
    def publish(ctx: Context) -> None:
        pass

    run = await stead.play(make_agent(Sandbox(**options), publish), [Reply(call), "Done."])

    assert (run["status"], run["reason"], run["effects"]) == ("escalated", "tool_unavailable", [])
    assert "The sandbox's setup failed" in repr(run["handoff"])
    assert cause in repr(run["handoff"])
