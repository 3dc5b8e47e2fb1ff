"""A coding agent. It works unattended on a clone in the sandbox, and asks once: to deliver its change as a branch.

CODE_REPO=path/to/repository stead up examples/coding_agent.py
stead run coder "The tests fail. Find out why, and fix it."

With CODE_ISOLATION=gvisor, its commands run on gVisor's kernel. That needs runsc.
"""

import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from stead import Agent, Budget, Context, ToolError, tool
from stead.builtins import Sandbox
from stead.sandbox import GVisor

REPO = Path(os.environ.get("CODE_REPO", ".")).resolve()
ISOLATION = {"bubblewrap": None, "gvisor": GVisor()}[os.environ.get("CODE_ISOLATION", "bubblewrap")]
AUTHOR = ("-c", "user.name=Stead coding agent", "-c", "user.email=coder@stead.invalid")
LONGEST_DIFF = 150_000


def git(*arguments: str, **env: str) -> str:
    done = subprocess.run(["git", "-C", REPO, *AUTHOR, *arguments], env={**os.environ, **env}, capture_output=True)
    if done.returncode:
        raise ToolError(f"git {arguments[0]} failed: {done.stderr.decode(errors='replace')}")
    return done.stdout.decode(errors="backslashreplace").removesuffix("\n")


GIT_DIR = git("rev-parse", "--absolute-git-dir")


def base_of(workspace: Path) -> str:
    """The commit that was cloned. The model could have rewritten the note, so it is checked."""
    note = workspace / ".git" / "base"
    base = note.read_text(errors="replace").strip() if note.resolve() == note and note.is_file() else ""
    if not re.fullmatch(r"[0-9a-f]{40,64}", base) or git("merge-base", base, "HEAD") != base:
        raise ToolError(".git/base must hold the id of the commit that was cloned.")
    if re.search(r"^160000 ", git("ls-tree", "-r", base), re.MULTILINE):
        raise ToolError("This example cannot deliver to a repository with submodules.")
    return base


@contextmanager
def staged(ctx: Context, *, keep_objects: bool) -> Iterator[tuple[Callable[..., str], str]]:
    """Git with the workspace's files in its index, and the commit that they started from.

    This runs on the host, so it uses the real repository's .git. The clone's is the model's to write, and a hook or
    a setting in it would run outside the sandbox.
    """
    assert ctx.workspace
    workspace = ctx.workspace.resolve()
    base = base_of(workspace)
    with tempfile.TemporaryDirectory() as scratch:
        env = {"GIT_DIR": GIT_DIR, "GIT_WORK_TREE": str(workspace), "GIT_INDEX_FILE": f"{scratch}/index"}
        if not keep_objects:
            env |= {"GIT_OBJECT_DIRECTORY": scratch, "GIT_ALTERNATE_OBJECT_DIRECTORIES": f"{GIT_DIR}/objects"}
        staging = partial(git, **env)
        staging("read-tree", base)
        staging("add", "--all")
        yield staging, base


@tool(
    effect="irreversible",
    idempotent=True,
    summary="Deliver as a new branch: {message}",
    risk="It adds a branch to the repository, and changes no existing one.",
)
def deliver(ctx: Context, message: str) -> str:
    """Deliver all changes in the workspace as one commit on a new branch. A person reviews the diff first."""
    branch = f"stead/{ctx.idempotency_key}"
    if not git("branch", "--list", branch):
        with staged(ctx, keep_objects=True) as (staging, base):
            git("branch", branch, staging("commit-tree", staging("write-tree"), "-p", base, "-m", message))
    return f"Delivered on the branch {branch}."


@deliver.preview
def diff(ctx: Context, arguments: dict[str, Any]) -> str:
    with staged(ctx, keep_objects=False) as (staging, base):
        # With --text, a .gitattributes file cannot hide a change from the reviewer.
        changes = staging("diff", "--cached", "--text", "--no-color", "--no-ext-diff", "--no-textconv", base)
    if not changes:
        raise ToolError("Nothing has changed, so there is nothing to deliver.")
    if len(changes) > LONGEST_DIFF:
        raise ToolError("The diff is too long to review. Remove generated files, or make a smaller change.")
    return changes


sandbox = Sandbox(
    mounts={"/origin": GIT_DIR},
    setup=["git clone --quiet --no-local /origin .", "git rev-parse HEAD > .git/base"],
    env={"PYTHONDONTWRITEBYTECODE": "1"},
    isolation=ISOLATION,
)

coder = Agent(
    name="coder",
    model="claude-sonnet-5-5",
    instructions=(
        "You fix bugs in the repository in /workspace. Reproduce the problem, make the smallest change that fixes it,"
        " and run the tests. When they pass, remove your scratch files and call deliver once."
    ),
    tools=[sandbox, deliver],
    budget=Budget(steps=100, tool_calls=200, tokens=5_000_000, usd="5.00", seconds=3600),
)
