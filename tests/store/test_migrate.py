import asyncio

import pytest

from stead import SteadError
from stead.store import migrate as migrating
from stead.store.database import Database
from stead.store.migrate import migrate
from tests.harness import eventually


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


async def test_migration_does_not_deadlock_with_a_change_to_a_run(empty, stead, monkeypatch):
    async def missing(connection):
        return [("999_next.sql", "CREATE INDEX ON runs (agent); CREATE INDEX ON reviews (kind)")]

    await migrate(empty)
    monkeypatch.setattr(migrating, "missing", missing)

    async with empty.transaction() as connection:
        await connection.execute("SELECT FROM runs FOR UPDATE")
        await connection.execute("UPDATE reviews SET kind = kind")
        migration = asyncio.create_task(migrate(empty))
        waits = "SELECT FROM pg_stat_activity WHERE datname = 'empty' AND wait_event = 'relation'"
        await eventually(lambda: stead.sql(waits))
        await connection.execute("UPDATE runs SET agent = agent")

    assert await migration == ["999_next.sql"]
