"""The real service with a fake model, as the tests have it, for the benchmarks of cost."""

import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from stead.api.app import serving
from stead.local.postgres import Postgres
from stead.local.temporal import Temporal as TemporalServer
from stead.settings import Settings
from stead.store.database import Database
from stead.temporal import Temporal
from stead.testing import FakeModel
from tests.harness import OPERATOR_KEY, Harness


@asynccontextmanager
async def service(encryption_key: str | None = None) -> AsyncIterator[Harness]:
    with (
        tempfile.TemporaryDirectory() as home,
        Postgres(Path(home, "pg")) as postgres,
        TemporalServer(Path(home, "temporal")) as server,
        FakeModel(record=False) as model,
    ):
        # Short histories replay quickly on a busy machine, and change no count of tokens.
        settings = Settings(
            database_url=postgres.url,
            api_key=OPERATOR_KEY,
            janitor_seconds=0,
            steps_per_history=25,
            encryption_key=encryption_key,
        )
        temporal = await Temporal.connect(settings, server.address)
        db = await Database.connect(postgres.url, key=encryption_key)
        async with serving(settings, "127.0.0.1", 0, temporal) as url:
            harness = Harness(url, settings, temporal, model, db)
            try:
                yield harness
            finally:
                await harness.close()
                await db.close()
        if model.refused:
            raise SystemExit(f"The model refused a request: {model.refused[0]}")
