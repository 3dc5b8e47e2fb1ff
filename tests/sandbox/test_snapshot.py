"""Recording a folder, and the copies on a worker's disk."""

import os
import tempfile

import pytest

from stead import ToolError
from stead.sandbox import copies, snapshot, tree
from stead.sandbox.snapshot import Snapshot


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root").mkdir()
    return tmp_path / "root"


def test_restored_folder_equals_the_original(root, tmp_path):
    (tmp_path / "outside").write_text("not in the workspace")
    (root / "a/empty").mkdir(parents=True)
    for name in ("a/run", "a b\n", os.fsdecode(b"\xff"), "closed"):
        (root / name).write_bytes(b"\0same")
    (root / "a/run").chmod(0o4755)
    (root / "closed").chmod(0)
    (root / "link").symlink_to(tmp_path / "outside")
    (root / "up").symlink_to(tmp_path)
    os.mkfifo(root / "pipe")
    taken, contents = snapshot.take(root, Snapshot(), 1, ())
    (restored := tmp_path / "restored").mkdir()
    snapshot.restore(restored, taken.entries, contents)

    assert snapshot.take(restored, Snapshot(), 1, ())[0].entries == taken.entries
    assert (len(taken.entries), len(contents)) == (8, 3)
    assert (restored / "a/run").read_bytes() == b"\0same"
    assert (restored / "a/run").stat().st_mode & 0o7777 == 0o755
    assert (restored / "link").readlink() == tmp_path / "outside"


def test_change_that_keeps_size_and_time_is_seen(root):
    (root / "a").write_text("one")
    before, stored = snapshot.take(root, Snapshot(), 1, ())
    (root / "a").write_text("two")
    os.utime(root / "a", ns=(0, before.entries["a"].modified_ns))
    after, contents = snapshot.take(root, before, 1, stored)
    assert list(contents) == [after.entries["a"].digest]


def test_folder_over_a_limit_is_refused_and_can_be_removed(root, monkeypatch):
    with open(root / "sparse", "wb") as file:
        file.truncate(2_000_000)
    with pytest.raises(ToolError, match="more than 1 MB"):
        snapshot.take(root, Snapshot(), 1, ())
    with tree.folder(root, ["d"] * 1200, create=True), pytest.raises(ToolError, match="too long or too deep"):
        snapshot.take(root, Snapshot(), 5, ())
    monkeypatch.setattr(tree, "MAX_ENTRIES", 10)
    with pytest.raises(ToolError, match="more than 10 files"):
        snapshot.take(root, Snapshot(), 5, ())
    tree.remove(root)
    assert not root.exists()


def test_copies_go_when_idle_or_abandoned_and_not_before(root, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(root))
    (abandoned := root / "stead-workspaces-of-a-killed-worker").mkdir()
    held = copies.Copies()
    held.open()
    idle, replaced, newest = held.create("a"), held.create("b"), held.create("b")
    held.keep(idle, 0)
    held.keep(replaced, 600)
    held.sweep()
    for folder in root.iterdir():
        os.utime(folder, (0, 0))
    copies.remove_abandoned()

    assert [path.exists() for path in (abandoned, idle.path, replaced.path, newest.path)] == [False, False, True, True]
    assert (held.find("a", 1), held.find("b", 1)) == (None, newest)
    held.close()
    assert list(root.iterdir()) == []
