"""The example coding agent, with a scripted model and a real repository."""

import runpy
import subprocess
from pathlib import Path

import pytest

from stead.testing import Call, Reply
from tests.isolations import needs_runsc

EXAMPLE = Path(__file__).parents[2] / "examples" / "coding_agent.py"
TESTS = "python3 check.py"
MODULES = [f"step{n}" for n in range(12)]


@pytest.fixture
def git(tmp_path, monkeypatch):
    """A repository with twelve modules, each with one bug."""
    repo = tmp_path / "repo"
    repo.mkdir()

    def git(*arguments):
        command = ["git", "-C", repo, "-c", "user.name=Test", "-c", "user.email=test@stead.invalid", *arguments]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    for n, module in enumerate(MODULES):
        (repo / f"{module}.py").write_text(f"def add(x):\n    return x - {n + 1}\n")
    (repo / "check.py").write_text(
        "for n in range(12):\n    assert __import__(f'step{n}').add(0) == n + 1, f'step{n} is wrong'\n"
        "print('all pass')\n"
    )
    git("init", "--initial-branch=main")
    git("add", ".")
    git("commit", "-m", "Start")
    monkeypatch.setenv("CODE_REPO", str(repo))
    return git


@pytest.mark.parametrize("isolation", ["bubblewrap", pytest.param("gvisor", marks=needs_runsc)])
async def test_forty_steps_of_work_are_delivered_with_one_approval_that_shows_the_diff(
    stead, git, monkeypatch, isolation
):
    monkeypatch.setenv("CODE_ISOLATION", isolation)
    work = [Call("list_files"), Call("shell", command="git log --oneline"), Call("shell", command=TESTS)]
    for module in MODULES:
        work += [
            Call("read_file", path=f"{module}.py"),
            Call("edit_file", path=f"{module}.py", old="x -", new="x +"),
            Call("python", code=f"import {module}; print({module}.add(0))"),
        ]
    work.append(Call("shell", command=TESTS))
    assert len(work) == 40
    script = [*map(Reply, work), Reply(Call("deliver", message="Add instead of subtracting")), "Fixed."]
    run = await stead.start(runpy.run_path(EXAMPLE)["coder"], script)

    review = await stead.review(run)
    assert "step0 is wrong" in stead.results(3)[0].text
    assert "all pass" in stead.results(40)[0].text
    assert "-    return x - 12\n+    return x + 12" in review["preview"]
    assert git("branch", "--list", "stead/*") == ""
    await stead.decide(review)
    run = await stead.ended(run)

    assert (run["status"], run["usage"]["steps"]) == ("resolved", 42)
    assert [(effect["tool"], effect["outcome"]) for effect in run["effects"]] == [("deliver", "done")]
    assert len(await stead.sql("SELECT id FROM reviews WHERE run_id = $1", run["id"])) == 1
    branch = git("branch", "--list", "stead/*").strip()
    assert git("diff", "main", branch) == review["preview"] + "\n"
    assert git("status", "--porcelain") == ""


async def test_the_clones_git_settings_neither_run_on_the_host_nor_hide_a_change(stead, git, tmp_path):
    command = (
        f"git config core.fsmonitor 'touch {tmp_path}/ran'; echo '* -diff' > .gitattributes; echo extra >> step0.py"
    )
    deliver = Reply(Call("deliver", message="Tidy"))
    run = await stead.start(runpy.run_path(EXAMPLE)["coder"], [deliver, Reply(Call("shell", command=command)), deliver])

    assert "\n+extra" in (await stead.review(run))["preview"]
    assert "nothing to deliver" in stead.results(1)[0].text
    assert not (tmp_path / "ran").exists()
