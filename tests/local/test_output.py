import sys
from types import SimpleNamespace

from stead.local.output import say


def test_line_is_written_whole_so_that_no_other_threads_line_can_split_it(monkeypatch):
    writes = []
    monkeypatch.setattr(sys, "stderr", SimpleNamespace(write=writes.append, flush=lambda: None))

    say("Serving \x1b[2J")

    assert writes == ["Serving \\x1b[2J\n"]
