"""The migrations and histories that have been released, and so must never change.

`python -m tests.released` adds the files of a new release to `released.sha256`.
"""

import hashlib
from pathlib import Path

from tests.upgrade import releases

CHECKSUMS = Path(__file__).with_name("released.sha256")
PATTERNS = ["stead/store/migrations/*.sql", "tests/histories/*.json"]


def checksums_in(tree):
    """The SHA-256 of each migration and history in a source tree, by its path."""
    checksums = {}
    for pattern in PATTERNS:
        for path in sorted(tree.glob(pattern)):
            checksums[path.relative_to(tree).as_posix()] = hashlib.sha256(path.read_bytes()).hexdigest()
    return checksums


def released_checksums():
    """The SHA-256 of each released file, by its path."""
    lines = [line.split() for line in CHECKSUMS.read_text().splitlines()]
    return {path: checksum for checksum, path in lines}


def is_released(path):
    return path.resolve().relative_to(releases.ROOT.resolve()).as_posix() in released_checksums()


if __name__ == "__main__":
    checksums = {}
    for commit in releases.RELEASES:
        checksums = checksums_in(releases.install(commit).source) | checksums
    CHECKSUMS.write_text("".join(f"{checksum}  {path}\n" for path, checksum in sorted(checksums.items())))
