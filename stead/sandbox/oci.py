"""A confinement as the `config.json` of the Open Container Initiative's runtime specification."""

from collections.abc import Sequence
from typing import Any

from stead.sandbox.bubblewrap import read_only, working_folder
from stead.sandbox.isolation import MB, WORKSPACE, Confinement

_CLONE_NEWUSER = 0x10000000
# A process has every capability in a user namespace of its own, and gVisor then exempts it from the process limit.
_NO_USER_NAMESPACES = {
    "defaultAction": "SCMP_ACT_ALLOW",
    "syscalls": [
        {
            "names": ["clone", "unshare"],
            "action": "SCMP_ACT_ERRNO",
            "args": [{"index": 0, "op": "SCMP_CMP_MASKED_EQ", "value": _CLONE_NEWUSER, "valueTwo": _CLONE_NEWUSER}],
        },
        # A filter cannot read this one's flags. With no tracer it gets ENOSYS, and the C library uses `clone`.
        {"names": ["clone3"], "action": "SCMP_ACT_TRACE"},
    ],
}


def config(command: Sequence[str], confinement: Confinement, root: str) -> dict[str, Any]:
    """`root` is read-only already, and holds the read-only mounts."""
    scratch = ["mode=1777", f"size={confinement.limits.file_mb * MB}"]
    mounts = [
        _mount("/proc", "proc", "proc", []),
        _mount("/tmp", "tmpfs", "tmpfs", scratch),
        _mount("/dev/shm", "tmpfs", "tmpfs", scratch),
    ]
    if confinement.workspace:
        mounts.append(_mount(WORKSPACE, "bind", WORKSPACE, ["rbind", "rw"]))
    mounts += [_mount(inside, "bind", root + inside, ["rbind", "ro"]) for inside in read_only(confinement)]
    return {
        "ociVersion": "1.0.2",
        "hostname": "sandbox",
        "root": {"path": root},
        "mounts": mounts,
        "process": {
            "args": list(command),
            "env": ["PATH=/usr/bin:/bin"],
            "cwd": working_folder(confinement),
            # Without root on the host, runsc has this one user. It has no capabilities.
            "user": {"uid": 0, "gid": 0},
            "capabilities": {"bounding": [], "effective": [], "inheritable": [], "permitted": []},
            "noNewPrivileges": True,
        },
        "linux": {
            "namespaces": [{"type": kind} for kind in ("pid", "ipc", "uts", "mount")],
            "seccomp": _NO_USER_NAMESPACES,
        },
    }


def _mount(inside: str, kind: str, source: str, options: list[str]) -> dict[str, Any]:
    return {"destination": inside, "type": kind, "source": source, "options": options}
