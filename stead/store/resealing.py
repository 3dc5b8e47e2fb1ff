"""Checks that a process has the database's key, and moves everything to a new one."""

from stead.core.errors import SteadError
from stead.store import sealing, secrets, workspaces
from stead.store.database import Database
from stead.store.sealing import Unreadable
from stead.threads import off_loop

_BATCH = 200
_CONTENT = """
SELECT attrelid::regclass::text, array_agg(quote_ident(attname)) FROM pg_attribute
JOIN pg_class ON pg_class.oid = attrelid
WHERE atttypid = 'json'::regtype AND relkind = 'r' AND NOT attisdropped
AND relnamespace = current_schema()::regnamespace
GROUP BY 1 ORDER BY attrelid::regclass::text = 'seal', 1"""


async def check_key(db: Database) -> None:
    async with db.transaction() as connection:
        await connection.execute("LOCK TABLE seal")
        try:
            if not await connection.fetch("SELECT sample FROM seal") and db.cipher:
                await connection.execute("INSERT INTO seal VALUES ($1)", "sample")
        except Unreadable as error:
            raise SteadError(f"{error} Give this process the key that the others have.") from error


async def reseal(db: Database) -> int:
    """Rewrite all content under the first key, while Stead runs. Returns the number of rows."""
    async with db.connection() as connection:
        tables = await connection.fetch(_CONTENT)
        if not await workspaces.may_be_sealed(connection):
            raise SteadError("A worker of an older release is running. Reseal a minute after the last has stopped.")
    count = await _reseal_bytes(db, "file_contents", "data")
    count += await _reseal_bytes(db, "workspace_contents", "compressed")
    for table, columns in tables:
        listed = ", ".join(columns)
        assignments = ", ".join(f"{column} = ${number}" for number, column in enumerate(columns, start=2))
        # A row's address changes when it is updated, so rows are found by their key.
        key = await _primary_key(db, table)
        after: list[object] = []
        while True:
            beyond = ""
            if after:
                places = ", ".join(f"${number}" for number in range(1, len(after) + 1))
                beyond = f"WHERE ({key}) > ({places})"
            async with db.transaction() as connection:
                select = f"SELECT ctid, {listed}, {key} FROM {table} {beyond} ORDER BY {key} LIMIT {_BATCH}"
                rows = [list(row) for row in await connection.fetch(f"{select} FOR NO KEY UPDATE", *after)]
                update = f"UPDATE {table} SET {assignments} WHERE ctid = $1"
                await connection.executemany(update, [row[: len(columns) + 1] for row in rows])
            count += len(rows)
            if len(rows) < _BATCH:
                break
            after = rows[-1][len(columns) + 1 :]
    async with db.transaction() as connection:
        return count + await secrets.reseal(connection, db.cipher)


async def _reseal_bytes(db: Database, table: str, column: str) -> int:
    """Rewrite a table of contents. One row can hold many megabytes, so each has a transaction of its own."""
    key = await _primary_key(db, table)
    places = ", ".join(f"${number}" for number, _ in enumerate(key.split(", "), start=1))
    count = 0
    after: list[object] = []
    while True:
        beyond = f"WHERE ({key}) > ({places})" if after else ""
        async with db.transaction() as connection:
            select = f"SELECT ctid, {column}, {key} FROM {table} {beyond} ORDER BY {key} LIMIT 1 FOR NO KEY UPDATE"
            row = await connection.fetchrow(select, *after)
            if row is None:
                return count
            address, stored, *after = row
            data = await off_loop(sealing.decode_bytes, db.cipher, stored)
            stored = await off_loop(sealing.encode_bytes, db.cipher, data)
            await connection.execute(f"UPDATE {table} SET {column} = $2 WHERE ctid = $1", address, stored)
        count += 1


async def _primary_key(db: Database, table: str) -> str:
    async with db.connection() as connection:
        key = await connection.fetchval(
            "SELECT string_agg(quote_ident(attname), ', ' ORDER BY array_position(indkey, attnum)) FROM pg_index"
            " JOIN pg_attribute ON attrelid = indrelid AND attnum = ANY(indkey)"
            " WHERE indrelid = $1::text::regclass AND indisprimary",
            table,
        )
    return str(key or "tableoid")
