"""The upgrade tests run what they say they run, and notice what they should."""

from pathlib import Path

import pytest

from tests.released import checksums_in, released_checksums
from tests.upgrade.deployment import run_command
from tests.upgrade.records import differences
from tests.upgrade.releases import CURRENT, MissingRelease, require_commit

ABSENT_COMMIT = "1" * 40


def imported_from(version, folder):
    return Path(run_command([version.python, "-c", "import stead; print(stead.__file__)"], folder).strip()).resolve()


def test_each_side_imports_its_own_stead(release, tmp_path):
    assert imported_from(release, tmp_path).is_relative_to(release.virtualenv.resolve())
    assert imported_from(CURRENT, tmp_path).is_relative_to(CURRENT.source.resolve() / "stead")


def test_checksums_cover_the_release(release):
    expected = checksums_in(release.source)

    assert expected
    assert expected.items() <= released_checksums().items(), "Run `.venv/bin/python -m tests.released`."


@pytest.mark.parametrize(
    ("after", "found"),
    [
        ({"runs": [{"held": False, "user": None}]}, []),
        ({"runs": [{"held": False, "user": None, "new": 1}], "new": 1}, []),
        ({"runs": [{"held": False}]}, ["/runs/0/user is gone"]),
        ({"runs": [{"held": True, "user": None}]}, ["/runs/0/held was False, and is True"]),
        ({"runs": [{"held": 0, "user": None}]}, ["/runs/0/held was False, and is 0"]),
        ({"runs": []}, ["/runs had 1 items, and has 0"]),
    ],
)
def test_only_a_new_field_is_no_difference(after, found):
    assert differences({"runs": [{"held": False, "user": None}]}, after) == found


@pytest.fixture
def repository(tmp_path):
    author = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    run_command(["git", "init", "origin"], tmp_path)
    for message in ("First", "Second"):
        run_command(["git", *author, "commit", "--allow-empty", "-m", message], tmp_path / "origin")
    return tmp_path / "origin"


def test_shallow_clone_is_told_how_to_get_its_history(repository, tmp_path):
    first = run_command(["git", "rev-parse", "HEAD~1"], repository).strip()
    run_command(["git", "clone", "--depth", "1", repository.as_uri(), "shallow"], tmp_path)

    with pytest.raises(MissingRelease, match="git fetch --unshallow"):
        require_commit(tmp_path / "shallow", first)


def test_missing_commit_is_named(repository):
    with pytest.raises(MissingRelease, match=f"lacks the release {ABSENT_COMMIT}"):
        require_commit(repository, ABSENT_COMMIT)


def test_folder_that_is_no_clone_is_told_so(tmp_path):
    with pytest.raises(MissingRelease, match="needs a git clone"):
        require_commit(tmp_path, ABSENT_COMMIT)
