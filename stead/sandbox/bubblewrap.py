"""Isolation by Linux namespaces, through bubblewrap."""

import asyncio
import logging
import os
import shutil
import subprocess
import sys
import threading
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from stead.core.errors import SteadError
from stead.core.text import clip
from stead.local.programs import fetch
from stead.sandbox import tree
from stead.sandbox.isolation import MB, WORKSPACE, Command, Confinement, NoSandbox

log = logging.getLogger(__name__)

_NOBODY = 65534
_SYSTEM_PATH = "/usr/local/bin:/usr/bin:/bin"
_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc/alternatives", "/etc/ld.so.cache")
_NETWORK = ("/etc/resolv.conf", "/etc/hosts", "/etc/ssl/certs", "/etc/pki/tls/certs", "/etc/pki/ca-trust")
_ENV = {
    "PATH": f"{_SYSTEM_PATH}:/run/bin",
    "HOME": "/tmp",
    "USER": "sandbox",
    "LOGNAME": "sandbox",
    "SHELL": "/bin/sh",
    "TERM": "dumb",
    "LANG": "C.UTF-8",
}


class Bubblewrap:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._launcher: _Launcher | None = None

    @asynccontextmanager
    async def confine(self, command: Sequence[str], confinement: Confinement) -> AsyncIterator[Command]:
        launcher = await asyncio.to_thread(self._find_launcher)
        lent = confinement.workspace if launcher.leaves_root else None
        if lent:
            await asyncio.to_thread(tree.give, lent, _NOBODY)
        try:
            yield await asyncio.to_thread(launcher.command, command, confinement)
        finally:
            if lent:
                # Git on the host refuses a repository in someone else's folder. Files keep their owner, because
                # a change would make each of them look modified.
                await asyncio.to_thread(tree.give, lent, 0, folders_only=True)

    def _find_launcher(self) -> "_Launcher":
        with self._lock:
            self._launcher = self._launcher or _working_launcher()
            return self._launcher


@dataclass(frozen=True)
class _Launcher:
    program: Path
    leaves_root: bool
    """The kernel exempts root from the limit on processes, in any namespace, so root first becomes `nobody`."""

    def command(self, command: Sequence[str], confinement: Confinement) -> Command:
        shared = {path: Path(path) for path in _NETWORK if confinement.network and os.path.exists(path)}
        binds = [("--ro-bind", str(host), inside) for inside, host in sorted({**shared, **confinement.mounts}.items())]
        if confinement.workspace:
            binds.insert(0, ("--bind", str(confinement.workspace), WORKSPACE))
        start = [str(self.program)]
        if self.leaves_root:
            start = self._as_nobody(binds)
            binds = [(how, f"/sources/{n}", inside) for n, (how, _, inside) in enumerate(binds)]
        limits = confinement.limits
        scratch = ["--size", str(limits.file_mb * MB), "--tmpfs"]
        argv = [*start, "--unshare-all", "--unshare-user", "--disable-userns", "--die-with-parent", "--new-session"]
        if confinement.network:
            argv.append("--share-net")
        argv += ["--cap-drop", "ALL", "--uid", str(_NOBODY), "--gid", str(_NOBODY), "--hostname", "sandbox"]
        argv += _system_mounts()
        if python := shutil.which("python3", path=_SYSTEM_PATH):
            argv += ["--symlink", python, "/run/bin/python"]
        argv += ["--proc", "/proc", "--dev", "/dev", *scratch, "/dev/shm", *scratch, "/tmp"]
        for bind in binds:
            argv += bind
        # Both are memory, with no limit of their own.
        argv += ["--remount-ro", "/dev", "--remount-ro", "/"]
        argv += ["--chdir", WORKSPACE if confinement.workspace else "/tmp", "--"]
        # Set inside the user namespace, the process limit counts this sandbox alone.
        argv += [_utility("prlimit"), f"--nproc={limits.processes}", f"--data={limits.memory_mb * MB}"]
        argv += [f"--fsize={limits.file_mb * MB}", "--core=0"]
        if limits.cpu_seconds:
            argv.append(f"--cpu={limits.cpu_seconds}:{limits.cpu_seconds + 1}")
        argv += ["--", *command]
        return Command(argv, {**_ENV, **confinement.env})

    def _as_nobody(self, binds: list[tuple[str, str, str]]) -> list[str]:
        """Build the command that leaves root.

        A first bubblewrap, as root, puts the sources where `nobody` can reach them, and starts the real one.
        """
        library = self.program.parent.parent / "lib" / "libcap.so.2"
        return [
            # Its death signal cannot reach another user's process. The end of its process namespace can.
            *(
                str(self.program),
                "--die-with-parent",
                "--unshare-pid",
                *_system_mounts(),
                "--dir",
                "/proc",
                "--dev",
                "/dev",
            ),
            *("--dir", "/tmp", "--dir", "/sources", "--dir", "/own/bin", "--dir", "/own/lib", "--chdir", "/"),
            *("--ro-bind", str(self.program), "/own/bin/bwrap", "--ro-bind-try", str(library), "/own/lib/libcap.so.2"),
            *(word for n, (how, host, _) in enumerate(binds) for word in (how, host, f"/sources/{n}")),
            # Bubblewrap's own --proc covers parts of it, and the kernel then refuses the second one a /proc.
            *("--", _utility("unshare"), "--mount-proc"),
            *(_utility("setpriv"), f"--reuid={_NOBODY}", f"--regid={_NOBODY}", "--clear-groups"),
            *("--inh-caps=-all", "/own/bin/bwrap"),
        ]

    def problem(self) -> str | None:
        """Try a command that does nothing, and say why it failed. Returns None when it worked."""
        trial = self.command(["true"], Confinement())
        try:
            done = subprocess.run(trial.argv, env=trial.env, stdin=subprocess.DEVNULL, capture_output=True, timeout=30)
        except (OSError, subprocess.TimeoutExpired) as error:
            return type(error).__name__
        if done.returncode == 0:
            return None
        return clip(done.stderr.decode(errors="replace").strip(), 300) or f"status {done.returncode}"


def _system_mounts() -> Iterator[str]:
    yield from ("--dir", "/etc")
    for path in _SYSTEM:
        if os.path.islink(path):
            yield from ("--symlink", os.readlink(path), path)
        else:
            yield from ("--ro-bind-try", path, path)


def _utility(name: str) -> str:
    return shutil.which(name, path=_SYSTEM_PATH) or name


def _programs() -> Iterator[Path]:
    if installed := shutil.which("bwrap"):
        yield Path(installed).resolve()
    yield fetch("bubblewrap", ["bubblewrap"]) / "bin" / "bwrap"


def _working_launcher() -> _Launcher:
    if sys.platform != "linux":
        raise NoSandbox("The sandbox needs Linux, so nothing was run. Start the worker in a Linux container.")
    is_root = os.geteuid() == 0
    ways = (True, False) if is_root else (False,)
    problem = None
    try:
        for program in _programs():
            for leaves_root in ways:
                launcher = _Launcher(program, leaves_root)
                if (problem := launcher.problem()) is None:
                    if is_root and not leaves_root:
                        log.warning("Sandboxed code stays root here, so its process limit is only polled.")
                    return launcher
    except SteadError as error:
        problem = problem or str(error)
    raise NoSandbox(
        f"No sandbox is available on this worker, so nothing was run ({problem}). "
        "It needs bubblewrap 0.8 or later, util-linux, and permission to create user namespaces."
    )
