"""Telling an outage from a transaction that is too slow."""

import asyncio

import pytest

from stead.store import database
from stead.store.database import retry_while_database_down


def dawdling(db, slow_tries):
    tries = []

    async def work():
        tries.append(1)
        async with db.transaction() as connection:
            if len(tries) <= slow_tries:
                await asyncio.sleep(database.IDLE_SECONDS * 2)
            return await connection.fetchval("SELECT 1")

    return work, tries


async def test_transaction_that_is_always_too_slow_is_a_fault(service, monkeypatch):
    monkeypatch.setattr(database, "IDLE_SECONDS", 0.3)
    work, tries = dawdling(service.db, slow_tries=100)

    with pytest.raises(RuntimeError, match="for slowness"):
        await retry_while_database_down(work)

    assert len(tries) == 3


async def test_transaction_that_was_slow_once_is_repeated(service, monkeypatch):
    monkeypatch.setattr(database, "IDLE_SECONDS", 0.3)
    work, _ = dawdling(service.db, slow_tries=1)

    assert await retry_while_database_down(work) == 1
