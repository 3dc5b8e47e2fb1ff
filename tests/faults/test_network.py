"""A worker's connections to Postgres are cut, or fall silent, while Postgres itself is well."""

import asyncio

import pytest

from chaos.cluster import start
from chaos.network import Network
from stead.engine.lease import Lease
from stead.store.database import Database, DatabaseAway
from tests.harness import eventually

POOL_SIZE = 4


@pytest.fixture
def network(cluster, tmp_path):
    start(cluster.postgres)
    with Network(tmp_path, {"postgres": cluster.postgres.url}) as network:
        yield network


@pytest.fixture
async def db(network):
    db = await Database.connect(network.address("postgres"), POOL_SIZE)
    yield db
    await db.close()


async def fill_pool(db):
    """Use every connection of the pool at once, each for a transaction."""
    all_in = asyncio.Barrier(POOL_SIZE)

    async def use():
        async with db.transaction():
            await all_in.wait()

    await asyncio.gather(*(use() for _ in range(POOL_SIZE)))


async def test_cut_connection_counts_as_an_outage_until_it_is_mended(network, db):
    assert network.cut("postgres") == 1
    with pytest.raises(DatabaseAway):
        await db.ping()

    network.mend("postgres")

    await fill_pool(db)


async def test_one_silent_connection_has_the_whole_pool_replaced(network, db):
    await fill_pool(db)
    assert network.silence("postgres") == POOL_SIZE

    with pytest.raises(DatabaseAway):
        async with db.transaction():
            pytest.fail("A transaction began on a silent connection.")

    await fill_pool(db)


async def test_cancel_is_not_lost_on_a_silent_connection(network, db):
    network.silence("postgres")
    asking = asyncio.Event()

    async def ask():
        async with db.connection() as connection:
            asking.set()
            await connection.execute("SELECT 1")

    task = asyncio.create_task(ask())
    await asking.wait()
    task.cancel()

    with pytest.raises(asyncio.CancelledError):
        await task


async def test_lease_is_renewed_before_it_lapses_when_its_connection_falls_silent(cluster, network):
    db = await Database.connect(network.address("postgres"), 1)
    direct = await Database.connect(cluster.postgres.url, 1)
    lease = Lease(db, "queue")
    await lease.renew()

    async def look():
        async with direct.connection() as connection:
            return await connection.fetchrow(
                "SELECT lease_until, lease_until > clock_timestamp() AS held FROM workers WHERE id = $1", lease.worker
            )

    async def renewed():
        now = await look()
        assert now["held"]
        return now["lease_until"] > first["lease_until"]

    first = await look()
    network.silence("postgres")
    keeping = asyncio.create_task(lease.keep())
    try:
        await eventually(renewed)
    finally:
        keeping.cancel()
        await asyncio.wait([keeping])
        await db.close()
        await direct.close()
