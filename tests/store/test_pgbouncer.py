"""Stead behind PgBouncer."""

import asyncio
import uuid

import pytest

from stead import AsyncClient, tool
from stead.api.app import serving
from stead.store.database import Database, DatabaseAway, retry_while_database_down
from stead.store.migrate import migrate
from stead.testing import Call, FakeModel, Reply
from tests.harness import Harness, make_agent
from tests.pgbouncer import PgBouncer, needs_pgbouncer

pytestmark = needs_pgbouncer


@pytest.fixture
async def bouncer(service, tmp_path):
    """In front of an empty database."""
    name = f"pooled_{uuid.uuid4().hex}"
    async with service.db.connection() as connection:
        await connection.execute(f"CREATE DATABASE {name}")
    with PgBouncer(tmp_path, f"{service.settings.database_url.rpartition('/')[0]}/{name}") as bouncer:
        yield bouncer


async def test_racing_migrations_and_runs_with_approvals_and_streams_share_three_connections(service, bouncer):
    racers = [await Database.connect(bouncer.url, key=service.settings.encryption_key) for _ in range(4)]
    applied = await asyncio.gather(*map(migrate, racers))
    assert sorted(map(bool, applied)) == [False, False, False, True]

    paid = []

    @tool(effect="irreversible", trusted=True)
    def refund(amount: int) -> None:
        """Send money back."""
        paid.append(amount)

    async def play(client, amount):
        run = await client.submit(agent.name, f"Refund {amount}.")
        async for item in client.stream(run):
            if item.type == "review_opened":
                await client.decide(item.review_id, "approve", arguments={"amount": amount})
        return (await client.get(run)).status

    agent, settings = make_agent(refund), service.settings.model_copy(update={"database_url": bouncer.url})
    with FakeModel() as model:
        model.script([Reply(Call("refund", amount=0)), "Refunded."])
        async with serving(settings, "127.0.0.1", 0, service.temporal) as url:
            stead = Harness(url, settings, service.temporal, model, racers[0])
            try:
                await stead.serve(agent)
                async with AsyncClient(url, stead.key, retry_seconds=0) as client:
                    endings = await asyncio.gather(*(play(client, amount) for amount in range(5)))
            finally:
                await stead.close()
                await asyncio.gather(*(db.close() for db in racers))

    assert (endings, sorted(paid)) == (["resolved"] * 5, list(range(5)))


async def test_restart_of_the_pooler_is_an_outage_that_passes(bouncer):
    db = await Database.connect(bouncer.url)
    try:
        bouncer.kill()
        with pytest.raises(DatabaseAway):
            await db.ping()
        bouncer.start()
        await retry_while_database_down(db.ping)
    finally:
        await db.close()


async def test_direct_connection_keeps_its_prepared_statements(service):
    async with service.db.connection() as connection:
        await connection.fetchval("SELECT $1::int + 4711", 1)

        assert await connection.fetchval("SELECT count(*) FROM pg_prepared_statements WHERE statement LIKE '%4711'")
