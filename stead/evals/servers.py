"""The Temporal and Postgres of one eval."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from stead.local.postgres import Postgres
from stead.local.service import stop_together, wait_until_ready
from stead.local.temporal import Temporal


@dataclass(frozen=True)
class Servers:
    database_url: str
    temporal_address: str


@contextmanager
def throwaway() -> Iterator[Servers]:
    """New ones on loopback, whatever the environment names, and gone with their data afterwards."""
    with tempfile.TemporaryDirectory(prefix="stead-eval-") as home:
        temporal, postgres = Temporal(Path(home, "temporal")), Postgres(Path(home, "postgres"))
        try:
            temporal.launch()
            postgres.launch()
            wait_until_ready([temporal, postgres])
            yield Servers(postgres.url, temporal.address)
        finally:
            temporal.kill()  # It would wait for long polls, and its data is not wanted.
            stop_together([postgres])
