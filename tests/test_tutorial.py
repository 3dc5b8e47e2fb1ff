"""The tutorial works as it is written. Its files, its commands and their output are taken from the page."""

from contextlib import closing

import pytest

from tests.reader import Reader, exit_status
from tests.test_docs import ROOT


@pytest.mark.slow
def test_tutorial_approves_crashes_and_makes_each_write_once(tmp_path):
    with closing(Reader(tmp_path)) as reader:
        reader.follow(ROOT / "docs" / "tutorial.md", start="## 2. Write the agent", end="## Next")
        reader.server.sendintr()

        assert exit_status(reader.server) == 0

    assert [line.split()[0] for line in (tmp_path / "refunds.txt").read_text().splitlines()] == ["A-17", "B-42"]
    assert (tmp_path / "emails.txt").read_text() == "C-9 Your order is late.\n"
