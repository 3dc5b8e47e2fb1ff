"""The releases that the current code must upgrade from, each installed from git history.

`python -m tests.upgrade.releases` installs them.
"""

import shutil
import subprocess
import sys
import venv
from dataclasses import dataclass
from pathlib import Path

RELEASES = [
    "ebc95df58d9a09214a77d2add86f426ad6b46694",
]

ROOT = Path(__file__).parents[2]
CACHE = ROOT / ".venv-releases"


@dataclass(frozen=True)
class Installation:
    """One version of Stead: its source tree, and the virtualenv that it is installed in."""

    name: str
    source: Path
    virtualenv: Path

    @property
    def python(self):
        return self.virtualenv / "bin" / "python"

    @property
    def stead(self):
        return self.virtualenv / "bin" / "stead"


CURRENT = Installation("current", ROOT, Path(sys.prefix))


class MissingRelease(Exception):
    """The repository does not hold a release's commit."""


def install(commit):
    """Install a release with its own constraints, unless that has been done."""
    folder = CACHE / commit
    release = Installation("released", folder / "source", folder / "venv")
    ready = folder / ".ready"
    if ready.exists():
        return release

    require_commit(ROOT, commit)
    shutil.rmtree(folder, ignore_errors=True)
    release.source.mkdir(parents=True)
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, stdout=subprocess.PIPE, check=True)
    subprocess.run(["tar", "-x"], cwd=release.source, input=archive.stdout, check=True)
    venv.create(release.virtualenv, symlinks=True, with_pip=True)
    pip = [release.python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, "--constraint", "constraints.txt", "."], cwd=release.source, check=True)
    ready.touch()
    return release


def require_commit(repository, commit):
    """Raise `MissingRelease`, with the cause and the remedy, unless the repository holds this commit."""

    def git(*arguments):
        return subprocess.run(["git", *arguments], cwd=repository, capture_output=True, text=True)

    shallow = git("rev-parse", "--is-shallow-repository")
    if shallow.returncode != 0:
        raise MissingRelease(f"The upgrade test needs a git clone with its history. Git says: {shallow.stderr.strip()}")
    if git("cat-file", "-e", f"{commit}^{{commit}}").returncode == 0:
        return
    if shallow.stdout.strip() == "true":
        raise MissingRelease(f"This clone is shallow, and lacks the release {commit}. Run `git fetch --unshallow`.")
    raise MissingRelease(f"This clone lacks the release {commit}. Run `git fetch origin {commit}`.")


if __name__ == "__main__":
    try:
        for commit in RELEASES:
            install(commit)
    except MissingRelease as error:
        sys.exit(str(error))
