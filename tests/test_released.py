"""Released migrations and histories stay byte for byte as they were."""

import pytest

from tests.histories import record
from tests.released import checksums_in, released_checksums
from tests.upgrade.releases import ROOT


def test_released_files_are_unchanged():
    now = checksums_in(ROOT)

    changed = [path for path, checksum in released_checksums().items() if now.get(path) != checksum]

    assert changed == [], "These files are released. Restore them, and put the change in a new file."


def test_recorder_refuses_a_released_name():
    with pytest.raises(pytest.skip.Exception, match=r"undo\.json is released"):
        record.history_path("undo", 1)


def test_recorder_refuses_a_name_that_a_released_runs_next_history_has():
    with pytest.raises(pytest.skip.Exception, match=r"undo_2\.json is released"):
        record.history_path("undo_2", 1)


def test_recorder_takes_a_new_name():
    assert record.history_path("never_released", 2) == record.FOLDER / "never_released_2.json"
