import json
import subprocess

import pytest

from stead.local import processes


@pytest.fixture
def recorded(tmp_path):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        processes.write_pid_file(tmp_path / "child.process", child.pid)
        yield child


def test_recorded_leftover_is_killed_and_forgotten(tmp_path, recorded):
    processes.end_leftovers(tmp_path)
    assert recorded.poll() == -9
    assert not list(tmp_path.iterdir())


def test_process_that_only_reuses_the_pid_is_left_alone(tmp_path, recorded):
    (tmp_path / "child.process").write_text(json.dumps({"pid": recorded.pid, "started": "another time"}))
    processes.end_leftovers(tmp_path)
    assert recorded.poll() is None


@pytest.mark.parametrize("text", ["", "[]", "{}", '{"pid": "x"}'])
def test_damaged_record_is_dropped(tmp_path, text):
    (tmp_path / "child.process").write_text(text)
    processes.end_leftovers(tmp_path)
    assert not list(tmp_path.iterdir())
