import pytest

from tests.harness import unique


@pytest.fixture
def ann():
    """A user of this test's own: tests share one database."""
    return unique("ann")
