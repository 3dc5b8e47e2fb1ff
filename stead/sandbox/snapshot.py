"""A folder as a list of entries and their contents, and back."""

import hashlib
import os
import stat
import sys
import time
import zlib
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from stead.core.errors import ToolError
from stead.core.text import clip, visible
from stead.sandbox import tree
from stead.sandbox.isolation import MB

_MAX_PATH_BYTES = 1000
_SETTLED_NS = 2_000_000_000


class Entry(NamedTuple):
    mode: int
    """The kind and the permissions, as in `st_mode`."""
    modified_ns: int = 0
    digest: bytes | None = None
    """Of a file's content or a link's target."""


Entries = dict[str, Entry]


@dataclass(frozen=True)
class Snapshot:
    entries: Entries = field(default_factory=dict)
    stamps: dict[str, tuple[int, ...]] = field(default_factory=dict)
    """While a file's stamp is the same, it need not be read again."""


def take(root: Path, earlier: Snapshot, limit_mb: int, stored: Container[bytes]) -> tuple[Snapshot, dict[bytes, bytes]]:
    """Take a snapshot of a folder, with the compressed contents that are not `stored` yet.

    Raises `ToolError` over a limit.
    """
    now = Snapshot()
    contents = {}
    # Clocks of file systems are coarse: a file written just now could change again and keep its stamp.
    settled = time.time_ns() - _SETTLED_NS
    room = limit_mb * MB
    root.chmod(0o755)
    for node in tree.walk(root):
        status = node.status
        kind = stat.S_IFMT(status.st_mode)
        if kind not in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
            os.unlink(node.name, dir_fd=node.parent)  # No other worker would have this pipe or socket.
            continue
        if kind != stat.S_IFDIR:
            room -= status.st_size
        _check_limits(node.path, len(now.entries), room, limit_mb)
        mode = kind | _permissions(node)
        if kind == stat.S_IFDIR:
            now.entries[node.path] = Entry(mode)
            continue
        stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        if earlier.stamps.get(node.path) == stamp:
            digest = earlier.entries[node.path].digest
        else:
            content = _content(node)
            digest = hashlib.sha256(content).digest()
            if digest not in stored and digest not in contents:
                contents[digest] = zlib.compress(content, 1)
        modified = 0
        if kind == stat.S_IFREG:
            modified = min(max(status.st_mtime_ns, 0), 2**63 - 1)
        now.entries[node.path] = Entry(mode, modified, digest)
        if status.st_ctime_ns < settled:
            now.stamps[node.path] = stamp
    return now, contents


def restore(root: Path, entries: Entries, contents: Mapping[bytes, bytes]) -> None:
    """Fill an empty folder."""
    for path, entry in sorted(entries.items()):
        *folders, name = path.split("/")
        with tree.folder(root, folders) as parent:
            if entry.digest is None:
                os.mkdir(name, dir_fd=parent)
                os.chmod(name, stat.S_IMODE(entry.mode), dir_fd=parent)
            elif stat.S_ISLNK(entry.mode):
                os.symlink(zlib.decompress(contents[entry.digest]), os.fsencode(name), dir_fd=parent)
            else:
                with tree.open_in(parent, name, write=True) as file:
                    file.write(zlib.decompress(contents[entry.digest]))
                    file.flush()
                    os.fchmod(file.fileno(), stat.S_IMODE(entry.mode))
                    os.utime(file.fileno(), ns=(entry.modified_ns, entry.modified_ns))


def _check_limits(path: str, count: int, room: int, limit_mb: int) -> None:
    if room < 0:
        raise ToolError(f"the workspace would hold more than {limit_mb} MB")
    if count >= tree.MAX_ENTRIES:
        raise ToolError(f"the workspace would hold more than {tree.MAX_ENTRIES:,} files and folders")
    if len(os.fsencode(path)) > _MAX_PATH_BYTES or path.count("/") >= tree.MAX_DEPTH - 1:
        raise ToolError(f"the path {clip(visible(path), 80)} is too long or too deep")


def _permissions(node: tree.Node) -> int:
    """Give the owner back the right to read, which the worker needs, and return the permissions to record."""
    mode = node.status.st_mode
    if stat.S_ISLNK(mode):
        return 0o777
    owner_needs = 0o700 if stat.S_ISDIR(mode) else 0o400
    wanted = (mode & 0o777) | owner_needs
    if wanted == stat.S_IMODE(mode):
        return wanted
    if sys.platform != "linux":
        os.chmod(node.name, wanted, dir_fd=node.parent, follow_symlinks=False)
    else:
        # Linux has no chmod that refuses links, except by way of a descriptor.
        descriptor = os.open(node.name, os.O_PATH | os.O_NOFOLLOW, dir_fd=node.parent)
        try:
            os.chmod(f"/proc/self/fd/{descriptor}", wanted)
        finally:
            os.close(descriptor)
    return wanted


def _content(node: tree.Node) -> bytes:
    if stat.S_ISLNK(node.status.st_mode):
        return os.fsencode(os.readlink(node.name, dir_fd=node.parent))
    with tree.open_in(node.parent, node.name) as file:
        return file.read(node.status.st_size)
