"""Hands open files to a command that someone else starts. A `Command` has only arguments and variables."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def folder() -> Iterator[Path]:
    """A folder for one command, which no other user can read."""
    with tempfile.TemporaryDirectory(prefix="stead-sandbox-", ignore_cleanup_errors=True) as name:
        yield Path(name)


def command(argv: Sequence[str], folder: Path, files: Mapping[int, bytes]) -> list[str]:
    """Wrap `argv` so that it starts, once, with each of `files` open under its descriptor, from 3 to 9.

    The files are deleted as it starts, since they may hold secrets and a killed worker would leave them behind.
    """
    for descriptor, content in files.items():
        (folder / f"{descriptor}.in").write_bytes(content)
    opened = " ".join(f'{descriptor}<"$0/{descriptor}.in"' for descriptor in files)
    script = f'exec {opened} && rm "$0"/*.in && echo $$ > "$0/pid" && unset PWD && exec "$@"'
    return ["/bin/sh", "-c", script, os.fspath(folder), *argv]


def pid(folder: Path) -> int | None:
    """The process of the folder's command. None until it has started."""
    try:
        return int((folder / "pid").read_text())
    except (FileNotFoundError, ValueError):
        return None
