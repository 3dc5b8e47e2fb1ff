"""The pytest fixture `stead`. A test file, or the top conftest.py, asks for it with:

pytest_plugins = ["stead.testing.fixtures"]
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

# Imported on first use, so that the tests which need no server do not wait for Temporal's SDK and the API to load.
if TYPE_CHECKING:
    from stead.evals.servers import Servers
    from stead.testing.rig import Rig


@pytest.fixture(scope="session")
def _stead_servers() -> Iterator["Servers"]:
    from stead.evals.servers import throwaway

    with throwaway() as servers:
        yield servers


@pytest.fixture
def stead(_stead_servers: "Servers") -> Iterator["Rig"]:
    """Runs agents on real Temporal and an empty database, with a scripted model."""
    from stead.testing.rig import rigged

    with rigged(_stead_servers) as rig:
        yield rig
