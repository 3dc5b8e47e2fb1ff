"""`stead init`."""

import os
import shlex
from pathlib import Path
from typing import Annotated

import typer

from stead.core.errors import SteadError

app = typer.Typer()

# The templates end in .txt, so that no tool takes them for Stead's own code, tests or ignore rules.
_PROJECT = ("agents.py", "test_agents.py", "cases.yaml")
_EXTRAS = ("README.md", ".gitignore")


@app.command()
def init(folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path(".")) -> None:
    """Write a starter project: an agent, a test and an eval case. It overwrites nothing."""
    from importlib.resources import files

    from stead.cli.output import say

    # These three work only together. A README or a .gitignore of the user's own just stays.
    if taken := [name for name in _PROJECT if os.path.lexists(folder / name)]:
        raise SteadError(f"{folder / taken[0]} already exists, so nothing was written. Name another folder.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in (*_PROJECT, *_EXTRAS):
            if os.path.lexists(folder / name):
                say(f"Kept your {folder / name}")
                continue
            with (folder / name).open("xb") as file:
                file.write((files("stead.cli") / "starter" / f"{name.lstrip('.')}.txt").read_bytes())
            say(f"Wrote {folder / name}")
    except OSError as error:
        why = error.strerror
        if isinstance(error, FileExistsError) and not folder.is_dir():
            why = "it is not a folder"
        raise SteadError(f"Cannot write in {folder}: {why}.") from error
    say("\nNext:", "bold")
    if folder.resolve() != Path.cwd():
        say(f"  cd {shlex.quote(str(folder))}")
    say("  stead eval cases.yaml --agents agents.py --scripted    # needs no API key, and nor does pytest")
    say("  stead up agents.py --scripted cases.yaml               # the console, with no API key")
    say("  stead up agents.py --reload                            # needs ANTHROPIC_API_KEY")
