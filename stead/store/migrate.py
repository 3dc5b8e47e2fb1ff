"""Brings the schema up to date."""

from importlib.resources import files

from stead.core.errors import SteadError
from stead.store.database import Connection, Database

_LOCK = 0x5374656164


async def migrate(db: Database) -> list[str]:
    """Apply what is missing, all or nothing, and name it. Processes that start together take turns."""
    async with db.transaction() as connection:
        await connection.execute("SELECT pg_advisory_xact_lock($1)", _LOCK, timeout=3600)
        await connection.execute(
            "CREATE TABLE IF NOT EXISTS migrations (name text PRIMARY KEY, at timestamptz NOT NULL DEFAULT now())"
        )
        scripts = await missing(connection)
        if scripts and await connection.fetchval("SELECT to_regclass('runs')::text"):
            # Old processes lock a run before they write its other rows. Taking those tables first would deadlock.
            await connection.execute("LOCK TABLE runs IN EXCLUSIVE MODE", timeout=3600)
        for name, sql in scripts:
            await connection.execute(sql, timeout=3600)
            await connection.execute("INSERT INTO migrations (name) VALUES ($1)", name)
    return [name for name, _ in scripts]


async def missing(connection: Connection) -> list[tuple[str, str]]:
    """The name and the SQL of each migration that the database lacks."""
    scripts = sorted((path.name, path.read_text()) for path in (files(__package__) / "migrations").iterdir())
    applied = set()
    if await connection.fetchval("SELECT to_regclass('migrations')::text"):
        applied = {row["name"] for row in await connection.fetch("SELECT name FROM migrations")}
    if newer := applied - {name for name, _ in scripts}:
        raise SteadError(f"The database was migrated by a newer Stead ({max(newer)}). Upgrade this one.")
    return [(name, sql) for name, sql in scripts if name not in applied]
