import asyncio

import pytest

from stead import SteadError
from stead.store.database import Database
from stead.store.migrate import migrate


@pytest.fixture
async def empty(stead, servers):
    await stead.sql("DROP DATABASE IF EXISTS empty WITH (FORCE)")
    await stead.sql("CREATE DATABASE empty")
    db = await Database.connect("/empty".join(servers.postgres.url.rsplit("/stead", 1)))
    yield db
    await db.close()


async def test_processes_that_start_together_apply_each_migration_once(empty):
    applied = sorted(await asyncio.gather(*(migrate(empty) for _ in range(4))))

    assert applied[:3] == [[], [], []]
    assert applied[3][0] == "001_initial.sql"


async def test_database_of_a_newer_stead_is_refused(empty):
    await migrate(empty)
    async with empty.connection() as connection:
        await connection.execute("INSERT INTO migrations VALUES ('999_future.sql')")

    with pytest.raises(SteadError, match="newer Stead"):
        await migrate(empty)
