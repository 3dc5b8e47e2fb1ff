import asyncio
import shlex
import subprocess
import sys

import pytest


@pytest.mark.slow
async def test_starter_from_the_wheel_passes_its_test_and_its_eval_with_no_key(cli, wheel, tmp_path):
    cli.env |= {"PYTHONPATH": wheel}
    await cli("init")
    evaluate = next(line for line in (tmp_path / "README.md").read_text().splitlines() if "--scripted" in line)

    command = [sys.executable, "-m", "pytest", "-q", "-W", "error", "-p", "no:asyncio"]
    tested, evaluated = await asyncio.gather(
        asyncio.to_thread(subprocess.run, command, cwd=tmp_path, env=cli.env, capture_output=True, text=True),
        cli(*shlex.split(evaluate)[1:]),
    )

    assert (tested.returncode, "2 passed" in tested.stdout) == (0, True), tested.stdout + tested.stderr
    assert "broken-kettle" in evaluated
    assert ".stead/" in (tmp_path / ".gitignore").read_text()


async def test_nothing_is_overwritten(cli, tmp_path):
    folder = tmp_path / "my shop"
    folder.mkdir()
    (folder / "README.md").write_text("Mine.")

    assert "cd 'my shop'" in await cli("init", "my shop")
    (folder / "agents.py").unlink()
    (folder / "cases.yaml").write_text("Mine.")

    assert "already exists, so nothing was written" in await cli("init", "my shop", expect=1)
    assert [(folder / name).read_text() for name in ("README.md", "cases.yaml")] == ["Mine.", "Mine."]
    assert not (folder / "agents.py").exists()
