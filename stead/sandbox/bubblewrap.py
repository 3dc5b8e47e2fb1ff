"""Isolation by Linux namespaces, through bubblewrap."""

import asyncio
import logging
import os
import shutil
import subprocess
import sys
import threading
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from stead.core.errors import SteadError
from stead.core.text import clip
from stead.local.programs import fetch
from stead.sandbox import handover, seccomp, tree
from stead.sandbox.isolation import MB, WORKSPACE, Command, Confinement, Limits, NoSandbox

log = logging.getLogger(__name__)

_NOBODY = 65534
_VARIABLES_FD = 8
_FILTER_FD = 9
_APPARMOR_SETTING = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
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
        self._launcher: Launcher | None = None

    @asynccontextmanager
    async def confine(self, command: Sequence[str], confinement: Confinement) -> AsyncIterator[Command]:
        async with self.launching(confinement) as (launcher, folder):
            yield await asyncio.to_thread(launcher.command, command, confinement, folder)

    @asynccontextmanager
    async def launching(self, confinement: Confinement) -> AsyncIterator[tuple["Launcher", Path]]:
        """Get ready for one command. Yields the launcher, and a private folder for the files that it is handed."""
        launcher = await asyncio.to_thread(self.find_launcher)
        lent = confinement.workspace if launcher.leaves_root else None
        if lent:
            await asyncio.to_thread(tree.give, lent, _NOBODY)
        try:
            with handover.folder() as folder:
                yield launcher, folder
        finally:
            if lent:
                # Git on the host refuses a repository in someone else's folder. Files keep their owner, because
                # a change would make each of them look modified.
                await asyncio.to_thread(tree.give, lent, 0, folders_only=True)

    def find_launcher(self) -> "Launcher":
        with self._lock:
            self._launcher = self._launcher or _working_launcher()
            return self._launcher


@dataclass(frozen=True)
class Launcher:
    program: Path
    leaves_root: bool
    """The kernel exempts root from the limit on processes, in any namespace, so root first becomes `nobody`."""

    def command(self, command: Sequence[str], confinement: Confinement, folder: Path) -> Command:
        """Build the command that runs `command` on the host's kernel."""
        variables = [word for item in environment(confinement).items() for word in ("--setenv", *item)]
        files = {_VARIABLES_FD: b"".join(os.fsencode(word) + b"\0" for word in variables)}
        options = ["--disable-userns", "--clearenv", "--args", str(_VARIABLES_FD)]
        if program := seccomp.compiled():
            files[_FILTER_FD] = program
            options += ["--seccomp", str(_FILTER_FD)]
        return self.in_namespaces(limited(command, confinement.limits), confinement, options, folder, files)

    def in_namespaces(
        self,
        command: Sequence[str],
        confinement: Confinement,
        options: Sequence[str],
        folder: Path,
        files: Mapping[int, bytes],
    ) -> Command:
        """Give a command a confinement's mounts, workspace and network. `options` read `files` by descriptor."""
        binds = [("--ro-bind", str(host), inside) for inside, host in read_only(confinement).items()]
        if confinement.workspace:
            binds.insert(0, ("--bind", str(confinement.workspace), WORKSPACE))
        start = [str(self.program)]
        if self.leaves_root:
            start = self._as_nobody(binds)
            binds = [(how, f"/sources/{n}", inside) for n, (how, _, inside) in enumerate(binds)]
        scratch = ["--size", str(confinement.limits.file_mb * MB), "--tmpfs"]
        argv = [*start, "--unshare-all", "--unshare-user", "--die-with-parent", "--new-session"]
        if confinement.network:
            argv.append("--share-net")
        argv += ["--cap-drop", "ALL", "--uid", str(_NOBODY), "--gid", str(_NOBODY), "--hostname", "sandbox"]
        argv += system_mounts()
        argv += ["--proc", "/proc", "--dev", "/dev", *scratch, "/dev/shm", *scratch, "/tmp"]
        argv += options
        for bind in binds:
            argv += bind
        # Both are memory, with no limit of their own.
        argv += ["--remount-ro", "/dev", "--remount-ro", "/"]
        argv += ["--chdir", working_folder(confinement), "--", *command]
        return Command(handover.command(argv, folder, files), dict(_ENV))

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
                *system_mounts(),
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
        with handover.folder() as folder:
            trial = self.command(["true"], Confinement(), folder)
            try:
                done = subprocess.run(
                    trial.argv, env=trial.env, stdin=subprocess.DEVNULL, capture_output=True, timeout=30
                )
            except (OSError, subprocess.TimeoutExpired) as error:
                return type(error).__name__
        if done.returncode == 0:
            return None
        return clip(done.stderr.decode(errors="replace").strip(), 300) or f"status {done.returncode}"


def limited(command: Sequence[str], limits: Limits) -> list[str]:
    """Have the kernel keep the limits. Set inside the sandbox, the process limit counts that sandbox alone."""
    argv = [_utility("prlimit"), f"--nproc={limits.processes}", f"--data={limits.memory_mb * MB}"]
    argv += [f"--fsize={limits.file_mb * MB}", "--core=0"]
    if limits.cpu_seconds:
        argv.append(f"--cpu={limits.cpu_seconds}:{limits.cpu_seconds + 1}")
    return [*argv, "--", *command]


def environment(confinement: Confinement) -> dict[str, str]:
    variables = {**_ENV, **confinement.env}
    for name, value in variables.items():
        if "=" in name or "\0" in name + value:
            raise NoSandbox(f"The variable {name!r} cannot be set, so nothing was run. Take = and NUL out of it.")
    return variables


def read_only(confinement: Confinement) -> dict[str, Path]:
    """The confinement's mounts and those that its network needs, each folder before what is in it."""
    shared = {path: Path(path) for path in _NETWORK if confinement.network and os.path.exists(path)}
    return dict(sorted({**shared, **confinement.mounts}.items()))


def working_folder(confinement: Confinement) -> str:
    return WORKSPACE if confinement.workspace else "/tmp"


def system_mounts(root: str = "") -> Iterator[str]:
    """The options that put the host's programs and libraries under `root`."""
    yield from ("--dir", f"{root}/etc")
    for path in _SYSTEM:
        if os.path.islink(path):
            yield from ("--symlink", os.readlink(path), root + path)
        else:
            yield from ("--ro-bind-try", path, root + path)
    if python := shutil.which("python3", path=_SYSTEM_PATH):
        yield from ("--symlink", python, f"{root}/run/bin/python")


def _utility(name: str) -> str:
    return shutil.which(name, path=_SYSTEM_PATH) or name


def apparmor_advice() -> str:
    """What to do where AppArmor restricts user namespaces, as Ubuntu does from 24.04. Empty elsewhere."""
    if not (_APPARMOR_SETTING.exists() and _APPARMOR_SETTING.read_text().strip() == "1"):
        return ""
    return (
        " AppArmor restricts user namespaces here, since kernel.apparmor_restrict_unprivileged_userns is 1."
        " Install bubblewrap with apt and give /usr/bin/bwrap an AppArmor profile with the rule `userns,`"
        " (see docs/sandbox.md), or lift it for all programs:"
        " sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0"
    )


def _programs() -> Iterator[Path]:
    if installed := shutil.which("bwrap"):
        yield Path(installed).resolve()
    yield fetch("bubblewrap", ["bubblewrap"]) / "bin" / "bwrap"


def _working_launcher() -> Launcher:
    if sys.platform != "linux":
        raise NoSandbox("The sandbox needs Linux, so nothing was run. Start the worker in a Linux container.")
    is_root = os.geteuid() == 0
    ways = (True, False) if is_root else (False,)
    problem = None
    try:
        for program in _programs():
            for leaves_root in ways:
                launcher = Launcher(program, leaves_root)
                if (problem := launcher.problem()) is None:
                    if is_root and not leaves_root:
                        log.warning("Sandboxed code stays root here, so its process limit is only polled.")
                    return launcher
    except SteadError as error:
        problem = problem or str(error)
    raise NoSandbox(
        f"No sandbox is available on this worker, so nothing was run ({problem}). "
        "It needs bubblewrap 0.8 or later, util-linux, and permission to create user namespaces." + apparmor_advice()
    )
