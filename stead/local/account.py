"""Who Postgres runs as, since it refuses to run as root."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from stead.core.errors import SteadError

_NOBODY = 65534


@dataclass(frozen=True)
class Account:
    wrapper: tuple[str, ...]
    """Goes before a command. It replaces itself with that command, so the pid is the server's own."""
    owner: int | None = None
    """The uid that the data must belong to, where root has to arrange that."""

    def take(self, directory: Path) -> None:
        if self.owner is not None and directory.stat().st_uid != self.owner:
            # The folder itself comes last, so an interrupted change is made again.
            for path in [*directory.rglob("*"), directory]:
                os.chown(path, self.owner, self.owner, follow_symlinks=False)


# Both ways keep root's access to files, because the cache and the data are usually inside root's private home.
_FOR_ROOT = (
    Account(("unshare", "--user", f"--map-user={_NOBODY}", f"--map-group={_NOBODY}"), owner=0),
    # Docker's default profile forbids user namespaces, but allows this.
    Account(
        (
            "setpriv",
            f"--reuid={_NOBODY}",
            f"--regid={_NOBODY}",
            "--clear-groups",
            "--inh-caps=-all,+dac_override",
            "--ambient-caps=+dac_override",
            "--securebits=+no_setuid_fixup",  # Otherwise access(2) ignores the capability.
            "--no-new-privs",
        ),
        owner=_NOBODY,
    ),
)


def choose() -> Account:
    if os.geteuid() != 0:
        return Account(())
    for account in _FOR_ROOT:
        try:
            subprocess.run([*account.wrapper, "true"], capture_output=True, check=True)
        except (OSError, subprocess.CalledProcessError):
            continue
        return account
    raise SteadError(
        "Postgres will not run as root, and neither unshare nor setpriv can change user on this machine. "
        "Run Stead as an ordinary user, or set STEAD_DATABASE_URL to a Postgres of your own."
    )
