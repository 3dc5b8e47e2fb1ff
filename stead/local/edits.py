"""Noticing edits to the agents, for `stead up --reload`."""

import os
from collections.abc import Generator
from contextlib import suppress
from pathlib import Path

import watchfiles

from stead.core.errors import SteadError

_SOURCES = (".py", ".yaml", ".yml")
_NOT_SOURCE = ("__pycache__", "node_modules", "site-packages")
_ENVIRONMENTS = ("pyvenv.cfg", "conda-meta")


class Edits:
    """Watches the Python and YAML files in and below the agents file's folder, or the working folder for a module.

    A notification only prompts a scan. The files' own times decide, which also covers a folder that is moved.
    """

    def __init__(self, agents: str, home: Path) -> None:
        self.root = _folder_to_watch(agents)
        self._home = home
        self._watched: set[Path] = set()
        self._stale = True
        self._notifications: Generator[object, None, None] | None = None
        self._files = self._scan()

    def poll(self) -> list[Path]:
        """The files that were edited, added or deleted since the last call. It waits a tenth of a second for one."""
        if not self._wait_for_notification():
            return []
        before = self._files
        self._files = self._scan()
        return sorted({path for path, _ in before.items() ^ self._files.items()})

    def close(self) -> None:
        if self._notifications:
            self._notifications.close()

    def _scan(self) -> dict[Path, tuple[int, int]]:
        """Return each source file's time and size, and renew the watch if the folders have changed."""
        while True:
            folders, files = self._walk()
            if folders == self._watched and not self._stale:
                return files
            # Folder by folder: a recursive watch would take in each write of Postgres, and all of a virtualenv.
            self.close()
            self._watched = folders
            self._stale = False
            self._notifications = watchfiles.watch(
                *folders,
                watch_filter=self._matters,
                recursive=False,
                rust_timeout=100,
                yield_on_timeout=True,
                ignore_permission_denied=True,
            )
            self._wait_for_notification()  # This starts the watch. The next walk sees what was written before it.

    def _wait_for_notification(self) -> bool:
        try:
            return bool(self._notifications and next(self._notifications))
        except FileNotFoundError:  # A folder went away before its watch began.
            self._stale = True
            return True
        except (OSError, RuntimeError) as error:
            raise SteadError(f"Cannot watch {self.root} for edits ({error}). Start without --reload.") from error

    def _matters(self, change: watchfiles.Change, name: str) -> bool:
        path = Path(name)
        if change is watchfiles.Change.modified:
            return _is_source(path)
        # A folder that was replaced has the same name, but has lost its watch.
        folder = path in self._watched or (os.path.isdir(path) and self._may_hold_sources(path))
        self._stale |= folder
        return folder or _is_source(path)

    def _walk(self) -> tuple[set[Path], dict[Path, tuple[int, int]]]:
        folders = set()
        files = {}
        for folder, below, names in os.walk(self.root):
            folders.add(Path(folder))
            below[:] = [name for name in below if self._may_hold_sources(Path(folder, name))]
            for path in filter(_is_source, (Path(folder, name) for name in names)):
                with suppress(OSError):
                    found = path.stat()
                    files[path] = (found.st_mtime_ns, found.st_size)
        if not folders:
            raise SteadError(f"There is no folder {self.root} to watch for edits.")
        return folders, files

    def _may_hold_sources(self, folder: Path) -> bool:
        if folder.name.startswith(".") or folder.name in _NOT_SOURCE or folder == self._home:
            return False
        return not any(os.path.exists(folder / name) for name in _ENVIRONMENTS)


def _folder_to_watch(agents: str) -> Path:
    path = Path(agents)
    if path.suffix.lower() in _SOURCES:
        return path.resolve().parent
    return Path.cwd()


def _is_source(path: Path) -> bool:
    return path.suffix.lower() in _SOURCES and not path.name.startswith(".")  # Editors hide their drafts so.
