import asyncio

import asyncpg
import pytest

from stead.store.database import DatabaseAway
from tests.harness import unique

LIMIT = "INSERT INTO limits (tenant, requests_per_minute) VALUES ($1, $2)"
RAISE = "UPDATE limits SET requests_per_minute = requests_per_minute + $2 WHERE tenant = $1"
WORKER = "INSERT INTO workers VALUES ($1, now())"
READ = "SELECT requests_per_minute FROM limits WHERE tenant = $1"


async def test_writes_to_different_tables_are_one_statement(service):
    name, sent = unique("batch"), []
    async with service.db.transaction() as connection:
        with connection.query_logger(lambda query: sent.append(query.query)):
            await connection.write(LIMIT, name, 1)
            await connection.write(WORKER, name)
            assert await connection.fetchval(READ, name) == 1
        assert await connection.fetchval("SELECT id FROM workers WHERE id = $1", name) == name
    assert sum("INSERT" in statement for statement in sent) == 1


async def test_writes_to_one_row_all_count(service):
    async with service.db.transaction() as connection:
        await connection.write(LIMIT, name := unique("batch"), 1)
        for amount in (10, 100):
            await connection.write(RAISE, name, amount)
    async with service.db.connection() as connection:
        assert await connection.fetchval(READ, name) == 111


async def test_held_write_is_dropped_with_its_transaction(service):
    name = unique("batch")
    with pytest.raises(KeyError):
        async with service.db.transaction() as connection:
            await connection.write(LIMIT, name, 1)
            raise KeyError
    async with service.db.connection() as connection:
        assert await connection.fetch(READ, name) == []


async def test_error_of_a_held_write_undoes_the_transaction(service, caplog):
    name = unique("batch")
    with pytest.raises(asyncpg.UniqueViolationError):
        async with service.db.transaction() as connection:
            await connection.execute(LIMIT, name, 1)
            await connection.write(LIMIT, name, 2)
    async with service.db.connection() as connection:
        assert not connection.is_in_transaction()
        assert await connection.fetch(READ, name) == []
    assert "active transaction" not in caplog.text


async def test_write_outside_a_transaction_is_sent_at_once(service):
    async with service.db.connection() as one, service.db.connection() as other:
        await one.write(LIMIT, name := unique("batch"), 1)
        assert await other.fetchval(READ, name) == 1


@pytest.mark.parametrize("next_use", ["write", "query", "commit"])
async def test_connection_lost_inside_a_transaction_is_an_outage(service, next_use):
    name, lost = unique("batch"), asyncio.Event()
    with pytest.raises(DatabaseAway):
        async with service.db.transaction() as connection:
            connection.add_termination_listener(lambda _: lost.set())
            await connection.write(LIMIT, name, 1)
            async with service.db.connection() as other:
                await other.execute("SELECT pg_terminate_backend($1)", connection.get_server_pid())
            await asyncio.wait_for(lost.wait(), 30)
            if next_use == "write":
                await connection.write(WORKER, name)
            elif next_use == "query":
                await connection.fetch(READ, name)
    async with service.db.connection() as connection:
        assert await connection.fetch(READ, name) == []


async def test_rows_that_are_added_can_be_deleted_by_the_next_write(service):
    async with service.db.transaction() as connection:
        await connection.write("INSERT INTO messages VALUES ($1, 0, $2)", name := unique("batch"), {})
        await connection.write("DELETE FROM messages WHERE conversation_id = $1", name)
        assert await connection.fetch("SELECT FROM messages WHERE conversation_id = $1", name) == []
