"""Files and workspaces under a new key."""

import zlib
from contextlib import asynccontextmanager
from datetime import UTC, datetime

import pytest

from stead import Budget, File, SteadError
from stead.store import files, runs, workers, workspaces
from stead.store.database import Database
from stead.store.migrate import migrate
from stead.store.resealing import reseal
from stead.store.runs import RunRow

OLD = "o" * 32
NEW = "n" * 32


@asynccontextmanager
async def opened(url, key):
    db = await Database.connect(url, 3, key)
    try:
        await migrate(db)
        yield db
    finally:
        await db.close()


async def store(db, name):
    """A run with one file, and a workspace of one file, both holding its name."""
    run = RunRow(name, name, "default", "agent", "queue", "Goal", "key", Budget(), datetime.now(UTC))
    contents = {b"digest": zlib.compress(name.encode())}
    async with db.transaction() as connection:
        tx = await runs.create(connection, run)
        await files.add(tx, name, files.NewFile.of(db.cipher, File("a.txt", f"\0{name}")), 0)
        await workspaces.save(
            connection, name, workspaces.change(None, {}, {"a": (0, 0, b"digest")}, contents, db.cipher)
        )


async def test_reseal_moves_files_and_workspaces_once_no_older_worker_is_left(stead, servers):
    await stead.sql("CREATE DATABASE resealing_files")
    url = "/resealing_files".join(servers.postgres.url.rsplit("/stead", 1))
    for name, key in (("plain", None), ("sealed", OLD)):
        async with opened(url, key) as db:
            await store(db, name)

    async with opened(url, f"{NEW},{OLD}") as db, db.connection() as connection:
        await connection.execute("INSERT INTO workers VALUES ('older', now() + interval '1 min')")
        await connection.execute("INSERT INTO workers_without_files VALUES ('older')")
        with pytest.raises(SteadError, match="older release"):
            await reseal(db)
        await workers.give_up_lease(connection, "older")
        await reseal(db)

    async with opened(url, NEW) as db, db.connection() as connection:
        for name in ("plain", "sealed"):
            (listed,) = await files.of_runs(connection, [name])
            _, contents = await workspaces.load(connection, db.cipher, name)
            assert (await files.load(db, listed)).data == f"\0{name}".encode()
            assert zlib.decompress(contents[b"digest"]) == name.encode()
        stored = await connection.fetch(
            "SELECT data FROM file_contents UNION ALL SELECT compressed FROM workspace_contents"
        )
        assert [row[0][0] for row in stored] == [0] * 4
