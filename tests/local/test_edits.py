import time

import pytest

from stead import SteadError
from stead.local.edits import Edits


def write(path, text="x = 1\n"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def seen(edits, until):
    """The names reported, up to and with `until`."""
    names, deadline = set(), time.monotonic() + 60
    while until not in names:
        assert time.monotonic() < deadline
        names |= {str(path.relative_to(edits.root)) for path in edits.poll()}
    return names


@pytest.fixture
def edits(tmp_path):
    for name in ("agents.py", "tools/old.py", "env/pyvenv.cfg", "data/stack.lock"):
        write(tmp_path / name)
    edits = Edits(str(tmp_path / "agents.py"), tmp_path / "data")
    yield edits
    edits.close()


def test_only_sources_outside_the_home_and_virtualenvs_count(edits, tmp_path):
    ignored = ("data/x.yaml", "env/lib/x.py", ".git/x.py", "__pycache__/x.py", ".#agents.py", "notes.txt")
    for name in (*ignored, "tools/old.py", "helpdesk.yaml"):
        write(tmp_path / name, "x = 22\n")

    assert seen(edits, "helpdesk.yaml") == {"tools/old.py", "helpdesk.yaml"}


def test_atomic_saves_new_folders_and_moves_are_followed(edits, tmp_path):
    write(tmp_path / ".draft", "x = 22\n")
    (tmp_path / ".draft").replace(tmp_path / "agents.py")
    assert seen(edits, "agents.py") == {"agents.py"}

    for text in ("x = 1\n", "x = 22\n"):
        write(tmp_path / "new/deep/tool.py", text)
        assert seen(edits, "new/deep/tool.py") == {"new/deep/tool.py"}

    (tmp_path / "tools").rename(tmp_path / ".away")
    write(tmp_path / "tools/other.py")  # The same name, but a folder that no watch knows.
    assert seen(edits, "tools/other.py") == {"tools/old.py", "tools/other.py"}
    (tmp_path / "tools/other.py").unlink()
    assert seen(edits, "tools/other.py") == {"tools/other.py"}


def test_missing_folder_is_named(tmp_path):
    with pytest.raises(SteadError, match=r"no folder .*absent"):
        Edits(str(tmp_path / "absent/agents.py"), tmp_path / "data")
