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

    A notification only prompts a look. The files' own times decide, which also covers a folder that is moved.
    """

    def __init__(self, agents: str, home: Path) -> None:
        self.root = Path(agents).resolve().parent if Path(agents).suffix.lower() in _SOURCES else Path.cwd()
        self._home = home
        self._watched: set[Path] = set()
        self._stale = True
        self._notices: Generator[object, None, None] | None = None
        self._files = self._look()

    def poll(self) -> list[Path]:
        """The files that were edited, added or deleted since the last call. It waits a tenth of a second for one."""
        if not self._noticed():
            return []
        before, self._files = self._files, self._look()
        return sorted({path for path, _ in before.items() ^ self._files.items()})

    def close(self) -> None:
        if self._notices:
            self._notices.close()

    def _look(self) -> dict[Path, tuple[int, int]]:
        while True:
            folders, files = self._walk()
            if folders == self._watched and not self._stale:
                return files
            # Folder by folder: a recursive watch would take in each write of Postgres, and all of a virtualenv.
            self.close()
            self._watched, self._stale = folders, False
            self._notices = watchfiles.watch(
                *folders,
                watch_filter=self._matters,
                recursive=False,
                rust_timeout=100,
                yield_on_timeout=True,
                ignore_permission_denied=True,
            )
            self._noticed()  # This starts the watch. The next walk sees what was written before it.

    def _noticed(self) -> bool:
        try:
            return bool(self._notices and next(self._notices))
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
        folders, files = set(), {}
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


def _is_source(path: Path) -> bool:
    return path.suffix.lower() in _SOURCES and not path.name.startswith(".")  # Editors hide their drafts so.
