"""The host's access to a folder that untrusted code has written to. No symbolic link is ever followed."""

import errno
import os
import stat
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

MAX_DEPTH = 100
MAX_ENTRIES = 20_000
_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


@dataclass(frozen=True)
class Node:
    path: str
    """From the top of the walk."""
    name: str
    parent: int
    """The open folder that holds it, until the walk moves on."""
    status: os.stat_result


def walk(root: Path, start: Sequence[str] = (), *, depth: int = MAX_DEPTH, skip_hidden: bool = False) -> Iterator[Node]:
    """Yield everything down to `depth` in order, a folder before its content. Skip what vanishes or is closed."""

    def inside(parent: int, prefix: str, left: int) -> Iterator[Node]:
        for name in sorted(os.listdir(parent)):
            if skip_hidden and name.startswith("."):
                continue
            try:
                node = Node(prefix + name, name, parent, os.stat(name, dir_fd=parent, follow_symlinks=False))
            except (FileNotFoundError, PermissionError):
                continue
            yield node
            if stat.S_ISDIR(node.status.st_mode) and left > 1:
                try:
                    child = os.open(name, _FOLDER, dir_fd=parent)
                except (FileNotFoundError, PermissionError, NotADirectoryError):
                    continue
                try:
                    yield from inside(child, f"{node.path}/", left - 1)
                finally:
                    os.close(child)

    with folder(root, start) as top:
        yield from inside(top, "".join(f"{part}/" for part in start), depth)


@contextmanager
def folder(root: Path, parts: Sequence[str], *, create: bool = False) -> Iterator[int]:
    """Open a folder under `root` one name at a time, and yield its descriptor."""
    current = os.open(root, _FOLDER)
    try:
        for part in parts:
            _check_name(part, current)
            if create:
                with suppress(FileExistsError):
                    os.mkdir(part, 0o755, dir_fd=current)
            previous = current
            current = os.open(part, _FOLDER, dir_fd=previous)
            os.close(previous)
        yield current
    finally:
        os.close(current)


def open_file(root: Path, parts: Sequence[str], *, write: bool = False) -> BinaryIO:
    """Open a regular file under `root`. Writing empties it, and makes the folders on the way. Raises `OSError`."""
    if not parts:
        raise IsADirectoryError(errno.EISDIR, "Is a directory")
    with folder(root, parts[:-1], create=write) as parent:
        return open_in(parent, parts[-1], write=write)


def open_in(parent: int, name: str, *, write: bool = False) -> BinaryIO:
    _check_name(name, parent)
    access = os.O_WRONLY | os.O_CREAT | os.O_TRUNC if write else os.O_RDONLY
    # Without O_NONBLOCK, opening a named pipe would wait for ever.
    descriptor = os.open(name, access | os.O_NOFOLLOW | os.O_NONBLOCK, 0o644, dir_fd=parent)
    mode = os.fstat(descriptor).st_mode
    if not stat.S_ISREG(mode):
        os.close(descriptor)
        raise OSError(errno.EINVAL, "Is a directory" if stat.S_ISDIR(mode) else "Not a regular file")
    if write:
        return os.fdopen(descriptor, "wb")
    return os.fdopen(descriptor, "rb")


def give(root: Path, owner: int, *, folders_only: bool = False) -> None:
    """Change the owner and the group of a folder and of all that is in it."""
    with suppress(FileNotFoundError):
        os.chown(root, owner, owner)
        for node in walk(root):
            if node.status.st_uid != owner and (stat.S_ISDIR(node.status.st_mode) or not folders_only):
                with suppress(FileNotFoundError):
                    os.chown(node.name, owner, owner, dir_fd=node.parent, follow_symlinks=False)


def remove(root: Path) -> None:
    """Delete a folder. Unlike `shutil.rmtree`, chmod and rm cope with any depth and with read-only folders."""
    for command in (["chmod", "-R", "u+rwX"], ["rm", "-rf"]):
        subprocess.run([*command, root.absolute()], stdin=subprocess.DEVNULL, capture_output=True)


def _check_name(name: str, parent: int) -> None:
    if name in ("", ".", "..") or "/" in name or "\0" in name:
        raise OSError(errno.EINVAL, "Not a path inside the folder")
    with suppress(FileNotFoundError):
        # O_NOFOLLOW is the guard. This only gives it a message that says what happened.
        if stat.S_ISLNK(os.stat(name, dir_fd=parent, follow_symlinks=False).st_mode):
            raise OSError(errno.ELOOP, "The path goes through a symbolic link, and those are not followed")
