import pytest

from stead.core import retry_after


@pytest.mark.parametrize(("header", "seconds"), [("0", 0), ("7", 7), (" 1.5 ", 1.5)])
def test_length_of_time_is_read(header, seconds):
    assert retry_after.seconds(header) == seconds


@pytest.mark.parametrize("header", [None, "", "-1", "nan", "inf", "9" * 400, "²", "Fri, 25 Dec 2026 10:00:00 GMT"])
def test_anything_else_asks_for_no_wait(header):
    assert retry_after.seconds(header) is None
