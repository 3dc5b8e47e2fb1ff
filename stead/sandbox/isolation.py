"""What any kind of sandbox has to provide."""

import asyncio
import shutil
from collections.abc import Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol, runtime_checkable

from stead.core.errors import SteadError

WORKSPACE = "/workspace"
"""Where a confined command finds its workspace, and starts."""
MB = 1024 * 1024


class NoSandbox(SteadError):
    """Nothing can be confined on this machine, so nothing is run."""


@dataclass(frozen=True, kw_only=True)
class Limits:
    cpu_seconds: int | None = 60
    """For each process. None suits a server."""
    memory_mb: int = 1024
    processes: int = 128
    """Threads count too."""
    file_mb: int = 100
    """The size of one file, and of everything in /tmp."""


@dataclass(frozen=True, kw_only=True)
class Confinement:
    """All that a command gets, beside the system's programs and libraries."""

    mounts: Mapping[str, Path] = field(default_factory=dict)
    """Read-only: the path inside, and the host's file or folder."""
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    workspace: Path | None = None
    network: bool = False
    limits: Limits = Limits()


@dataclass(frozen=True)
class Command:
    """Start `argv` with `env` as its whole environment. Values stay out of `argv`, which any user can read."""

    argv: list[str]
    env: dict[str, str] = field(repr=False)


@dataclass(frozen=True)
class GuestCommand(Command):
    """Runs on a kernel of its own, whose processes and memory the host's list of processes does not show."""

    watcher: asyncio.Task[str]
    """Ends, with the reason, when it has killed the sandbox for passing a limit."""


@runtime_checkable
class Isolation(Protocol):
    def confine(self, command: Sequence[str], confinement: Confinement) -> AbstractAsyncContextManager[Command]:
        """A command line to run inside the block. Killing its process ends all that it started. Raises `NoSandbox`."""


def installation(program: str) -> dict[str, Path]:
    """The mounts that let a program of the host run inside: itself, or its virtualenv and the Python behind that."""
    found = shutil.which(program)
    if found is None:
        raise SteadError(f"There is no program {program!r} on this worker. Install it, or give its full path.")
    path = Path(found).absolute()
    needed = [path]
    for prefix in (path.parent.parent, path.resolve().parent.parent):
        if (prefix / "pyvenv.cfg").is_file():
            needed = [prefix, *_pythons(prefix / "bin" / "python")]
            if not path.is_relative_to(prefix):
                needed.append(path)
            break
    else:
        needed = _pythons(path) or needed
    return {str(item): item for item in needed if item.parts[1:2] not in [(), ("usr",), ("bin",), ("sbin",)]}


def _pythons(interpreter: Path) -> list[Path]:
    """Each Python installation on the way from a link to the real interpreter."""
    hops = [interpreter]
    while hops[-1].is_symlink() and len(hops) < 40:
        hops.append(hops[-1].parent / hops[-1].readlink())
    prefixes = dict.fromkeys(hop.parent.parent for hop in [*hops, interpreter.resolve()])
    return [prefix for prefix in prefixes if any(prefix.glob("lib/python3*/os.py"))]
