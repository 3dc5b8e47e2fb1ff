from uuid import uuid4

import asyncpg

from stead.store import rates


async def test_tools_of_one_name_with_different_limits_count_apart(stead):
    name = uuid4().hex
    connection = await asyncpg.connect(stead.settings.database_url)
    try:
        waits = [await rates.take(connection, name, *limit) for limit in [(1, 3600), (9, 1e-6), (2, 3600), (1, 3600)]]
    finally:
        await connection.close()

    assert [wait > 0 for wait in waits] == [False, False, False, True]
