import asyncio
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    """A PYTHONPATH on which Stead is what its wheel holds."""
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder]
    subprocess.run(build, cwd=Path(__file__).parents[2], check=True, capture_output=True)
    with zipfile.ZipFile(next(folder.glob("*.whl"))) as built:
        built.extractall(folder / "site")
    return str(folder / "site")


@pytest.fixture
def cli(tmp_path):
    """Runs the real command in a folder of its own. `cli.env` is its environment."""

    async def run(*arguments, expect=0, **env):
        command = [sys.executable, "-m", "stead", *arguments]
        options = {"env": run.env | env, "cwd": tmp_path, "stdin": subprocess.DEVNULL, "timeout": 200}
        done = await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True, **options)
        assert (done.returncode, "Traceback" in done.stderr) == (expect, False), done.stdout + done.stderr
        return done.stdout if expect != 1 else done.stderr

    run.env = dict(os.environ)
    return run
