"""The MCP project's own servers."""

import subprocess

import pytest

from stead import MCP
from stead.builtins import Sandbox
from stead.testing import Call, Reply
from tests.harness import make_agent
from tests.isolations import GVISOR, needs_runsc

IDENTITY = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]


@pytest.mark.parametrize("sandbox", [True, pytest.param(GVISOR, id="gvisor", marks=needs_runsc)])
async def test_confined_time_server_converts_a_time(stead, sandbox):
    server = MCP(command=["mcp-server-time", "--local-timezone", "UTC"], trust_annotations=True, sandbox=sandbox)
    call = Call("convert_time", source_timezone="UTC", time="12:00", target_timezone="Asia/Tokyo")

    await stead.play(make_agent(server), [Reply(call), "Done."])

    assert "T21:00:00+09:00" in stead.results()[0].text


async def test_git_server_commits_once_approved(stead, tmp_path):
    def git(*arguments):
        return subprocess.run(["git", *IDENTITY, *arguments], cwd=tmp_path, check=True, capture_output=True, text=True)

    git("init")
    git("commit", "--allow-empty", "-m", "Start")
    (tmp_path / "a.txt").write_text("a")
    git("add", "a.txt")
    options = {"git_status": {"effect": "read", "outbound": False}}
    server = MCP(
        command=["mcp-server-git", "--repository", tmp_path], allow=["git_status", "git_commit"], options=options
    )
    here = {"repo_path": str(tmp_path)}
    script = [Reply(Call("git_status", here)), Reply(Call("git_commit", {**here, "message": "Add a"})), "Done."]
    run = await stead.start(make_agent(server), script)

    review = await stead.review(run)
    assert ("a.txt" in stead.results()[0].text, git("log", "--format=%s").stdout) == (True, "Start\n")
    await stead.decide(review)
    await stead.ended(run)
    assert git("log", "--format=%s").stdout == "Add a\nStart\n"


async def test_git_server_works_in_the_runs_workspace(stead):
    options = {"git_status": {"effect": "read", "outbound": False}}
    server = MCP(command=["mcp-server-git", "--repository", "{workspace}"], allow=["git_status"], options=options)
    script = [Reply(Call("shell", command="touch new.txt")), Reply(Call("git_status", repo_path="/workspace")), "Done."]

    await stead.play(make_agent(Sandbox(setup="git init -q"), server), script)

    assert "new.txt" in stead.results()[0].text
