"""Isolation by a kernel of the sandbox's own: gVisor's `runsc`, which itself runs inside bubblewrap.

Bubblewrap keeps runsc from being root, shows it only what the command may see, and ends all of its processes at once.
"""

import asyncio
import dataclasses
import json
import logging
import shutil
from asyncio.subprocess import PIPE
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from stead.core.errors import SteadError
from stead.core.text import clip
from stead.local.programs import fetch
from stead.sandbox import oci
from stead.sandbox.bubblewrap import (
    Bubblewrap,
    Launcher,
    apparmor_advice,
    environment,
    limited,
    read_only,
    system_mounts,
    working_folder,
)
from stead.sandbox.guest_memory import GuestMemory
from stead.sandbox.isolation import MB, Command, Confinement, GuestCommand, NoSandbox, installation

log = logging.getLogger(__name__)

_BUNDLE = "/bundle"
_ROOT = f"{_BUNDLE}/root"
_CONFIG_FD = 8
_GITCONFIG_FD = 9
# Another user's mount is that user's here too, and git would refuse it. Under bubblewrap all files look like one's own.
_GITCONFIG = b"[safe]\ndirectory = *\n"
_POLL_SECONDS = 0.05
_TRIAL_SECONDS = 60
# Given one pipe as both output and errors, runsc makes one of the two non-blocking, and long output fails. So runsc
# gets a file for its errors then, and the two are joined inside.
_AROUND_RUNSC = '[ /dev/fd/1 -ef /dev/fd/2 ] || exec "$@"; "$@" 2>/tmp/errors; status=$?; cat /tmp/errors; exit $status'
# The shell stays, to collect orphans.
_FIRST_PROCESS = '[ -f /dev/fd/2 ] && exec 2>&1; "$@"; exit $?'


class GVisor:
    """Runs each command on gVisor's kernel, so that its system calls do not reach the host's. Needs `runsc` on PATH."""

    def __init__(self) -> None:
        self._bubblewrap = Bubblewrap()
        self._working: dict[Path, dict[str, Path]] = {}
        """Each runsc that has passed its trial, with the programs that it needs in place of the system's."""

    @asynccontextmanager
    async def confine(self, command: Sequence[str], confinement: Confinement) -> AsyncIterator[Command]:
        runsc = await asyncio.to_thread(_find_runsc)
        if runsc not in self._working:
            ls_works = await self._try(runsc)
            self._working[runsc] = {} if ls_works else await asyncio.to_thread(_ls_and_stat_without_statx)
        confinement = dataclasses.replace(confinement, mounts={**self._working[runsc], **confinement.mounts})
        async with self._bubblewrap.launching(confinement) as (launcher, folder):
            started = await asyncio.to_thread(_command, launcher, runsc, command, confinement, folder)
            watcher = asyncio.create_task(_stop_past(GuestMemory(folder), confinement.limits.memory_mb))
            try:
                yield GuestCommand(started.argv, started.env, watcher)
            finally:
                watcher.cancel()

    async def _try(self, runsc: Path) -> bool:
        """Run a command and measure its memory, or raise `NoSandbox`. Returns whether the system's `ls` works."""
        command = ["sh", "-c", "ls -d /usr 2>/dev/null || echo; exec cat"]
        async with self._bubblewrap.launching(Confinement()) as (launcher, folder):
            trial = await asyncio.to_thread(_command, launcher, runsc, command, Confinement(), folder)
            process = await asyncio.create_subprocess_exec(
                *trial.argv, env=trial.env, stdin=PIPE, stdout=PIPE, stderr=PIPE
            )
            assert process.stdin and process.stdout
            try:
                async with asyncio.timeout(_TRIAL_SECONDS):
                    listed = await process.stdout.readline()
                    used = await asyncio.to_thread(GuestMemory(folder).used)
                    process.stdin.close()
                    _, errors = await process.communicate()
            except TimeoutError:
                raise _not_working(f"runsc did not finish in {_TRIAL_SECONDS} s") from None
            finally:
                if process.returncode is None:
                    process.kill()
                    await process.wait()
        if process.returncode:
            raise _not_working(clip(errors.decode(errors="replace").strip(), 300) or f"status {process.returncode}")
        if not used:
            raise _not_working("its memory cannot be measured")
        return listed == b"/usr\n"


def _not_working(problem: str) -> NoSandbox:
    return NoSandbox(
        f"gVisor does not work on this worker, so nothing was run ({problem}). It needs a runsc of December 2022 or "
        f"later that any user may run, and permission to nest user namespaces and to use ptrace.{apparmor_advice()}"
    )


def _ls_and_stat_without_statx() -> dict[str, Path]:
    """Debian 12's runsc refuses the flag that Debian 12's `ls` and `stat` give to statx. These builds avoid it."""
    try:
        folder = fetch("coreutils", ["coreutils"]) / "bin"
    except SteadError as error:
        log.warning("`ls` and `stat` fail under this old runsc. Install a newer one. %s", error)
        return {}
    return {f"/usr/bin/{name}": folder / name for name in ("ls", "stat")}


def _find_runsc() -> Path:
    if found := shutil.which("runsc"):
        return Path(found).resolve()
    raise NoSandbox(
        "gVisor was asked for, but runsc is not on this worker's PATH, so nothing was run. "
        "Install it on Linux, as with `apt install runsc`."
    )


def _command(
    launcher: Launcher, runsc: Path, command: Sequence[str], confinement: Confinement, folder: Path
) -> Command:
    """Lay out an OCI bundle in bubblewrap's file system, which is read-only, and run it."""
    outer = installation(str(runsc)) | {_ROOT + inside: host for inside, host in read_only(confinement).items()}
    # tar would try to restore owners, since the user is number 0.
    variables = {"TAR_OPTIONS": "--no-same-owner", **environment(confinement)}
    # These arguments are not seen on the host. A shell would drop a variable with a name such as a.b.
    first = ["sh", "-c", _FIRST_PROCESS, "sh", "env", "--", *(f"{name}={value}" for name, value in variables.items())]
    config = oci.config([*first, *limited(command, confinement.limits)], confinement, _ROOT)
    options = [*system_mounts(_ROOT), "--file", str(_CONFIG_FD), f"{_BUNDLE}/config.json"]
    options += ["--file", str(_GITCONFIG_FD), f"{_ROOT}/etc/gitconfig"]
    for mount_point in ("/proc", "/dev", "/sys", "/tmp", working_folder(confinement)):
        options += ["--dir", _ROOT + mount_point]
    flags = ["--rootless", "--ignore-cgroups", "--oci-seccomp", "--overlay2=none", "--root=/tmp/state"]
    flags.append("--network=host" if confinement.network else "--network=none")
    run = ["sh", "-c", _AROUND_RUNSC, "sh", str(runsc), *flags, "run", f"--bundle={_BUNDLE}", "sandbox"]
    around = dataclasses.replace(confinement, mounts=outer)
    files = {_CONFIG_FD: json.dumps(config).encode(), _GITCONFIG_FD: _GITCONFIG}
    return launcher.in_namespaces(run, around, options, folder, files)


async def _stop_past(memory: GuestMemory, limit_mb: int) -> str:
    """Kill the sandbox once it uses too much memory, and say so. gVisor leaves that to cgroups, which need root."""
    while await asyncio.to_thread(memory.used) <= limit_mb * MB:
        await asyncio.sleep(_POLL_SECONDS)
    memory.kill()
    log.warning("A gVisor sandbox used more than %d MB of memory, and was stopped.", limit_mb)
    return f"its processes used more than {limit_mb} MB of memory"
