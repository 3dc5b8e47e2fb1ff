"""Whether Stead can use a database. Nothing here changes it."""

from stead.core.errors import SteadError
from stead.store import migrate
from stead.store.database import Database
from stead.store.sealing import Unreadable


async def examine(db: Database) -> str:
    """Describe the database, or raise `SteadError` with what to mend."""
    async with db.connection() as connection:
        version = await connection.fetchval("SELECT split_part(current_setting('server_version'), ' ', 1)")
        if await connection.fetchval("SELECT current_setting('transaction_read_only')::boolean"):
            raise SteadError("The database is read-only. Point STEAD_DATABASE_URL at the primary.")
        missing = await migrate.missing(connection)
        if missing:
            if not await connection.fetchval("SELECT has_schema_privilege(current_schema(), 'CREATE')"):
                raise SteadError("This role cannot create Stead's tables. GRANT CREATE on its schema to it.")
            return f"Version {version} answers. Stead will apply {len(missing)} migrations when it starts."
        try:
            await connection.fetch("SELECT sample FROM seal")
        except Unreadable as error:
            raise SteadError(f"{error} Set STEAD_ENCRYPTION_KEY to the key that the other processes have.") from error
    return f"Version {version} answers, and its schema is up to date."
