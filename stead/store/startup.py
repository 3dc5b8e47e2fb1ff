"""What the API and a worker both do before they touch a run."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from stead.core import redact
from stead.settings import Settings
from stead.store.database import Database
from stead.store.migrate import migrate
from stead.store.resealing import check_key


@asynccontextmanager
async def opened(settings: Settings) -> AsyncIterator[Database]:
    """The database, migrated and known to open with this process's key. Events are then redacted as configured."""
    db = await Database.connect(settings.require_database(), settings.database_pool, settings.encryption_key)
    try:
        await migrate(db)
        await check_key(db)
        redact.set_patterns(settings.redact)
        yield db
    finally:
        await db.close()
