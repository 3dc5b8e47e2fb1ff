"""The stack's home folder: its lock, its secrets, and how other commands find a running stack."""

import fcntl
import json
import os
import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TextIO

from stead.core.errors import SteadError

_LOCK = "stack.lock"
_ENV = "stack.json"


def read_env(home: Path) -> dict[str, str] | None:
    """The variables that reach the stack running on `home`, or None when none is ready there."""
    try:
        with (home / _LOCK).open() as lock:
            # The kernel releases the lock however its holder dies, which no file's content can tell.
            if _try_lock(lock, fcntl.LOCK_SH):
                return None
        env: dict[str, str] = json.loads((home / _ENV).read_text())
    except (OSError, ValueError):
        return None
    return env


def write_env(home: Path, env: Mapping[str, str]) -> None:
    write_private(home / _ENV, json.dumps(dict(env)))


def clear_env(home: Path) -> None:
    (home / _ENV).unlink(missing_ok=True)


@contextmanager
def locked(home: Path) -> Iterator[None]:
    """Make `home` a private folder, and keep any other stack out of it."""
    with ExitStack() as held:
        try:
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
            home.chmod(0o700)
            if not (home / ".gitignore").exists():
                (home / ".gitignore").write_text("*\n")
            lock = held.enter_context((home / _LOCK).open("a+"))
        except OSError as error:
            raise SteadError(
                f"Cannot keep data in {home} ({error.strerror}). Set STEAD_HOME to a folder of your own."
            ) from error
        deadline = time.monotonic() + 0.5  # `read_env` holds the lock for an instant.
        while not _try_lock(lock, fcntl.LOCK_EX):
            if time.monotonic() > deadline:
                lock.seek(0)
                raise SteadError(
                    f"Stead is already running on {home} (pid {lock.read().strip() or 'unknown'}). "
                    "Stop it, or set STEAD_HOME to another folder."
                )
            time.sleep(0.02)
        clear_env(home)
        held.callback(clear_env, home)
        lock.truncate(0)
        print(os.getpid(), file=lock, flush=True)
        yield


def secret(path: Path, prefix: str = "") -> str:
    """The secret kept at `path`, made on first use and readable by its owner only."""
    if not path.exists() or not path.read_text().strip():
        write_private(path, f"{prefix}{secrets.token_urlsafe(32)}\n")
    return path.read_text().strip()


def write_private(path: Path, text: str) -> None:
    draft = path.with_name(f"{path.name}.new")
    with open(draft, "w", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def _try_lock(file: TextIO, kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
