"""The connection pool, and what counts as Postgres being away."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any, TypeVar
from urllib.parse import urlsplit

import asyncpg
from asyncpg import exceptions as pg

from stead.core.errors import SteadError
from stead.core.text import describe, dumps
from stead.store import sealing
from stead.store.batching import Connection as Connection
from stead.store.cipher import Cipher

T = TypeVar("T")
log = logging.getLogger(__name__)

_CACHED_STATEMENTS = 300
IDLE_SECONDS = 5.0
"""Postgres ends a transaction that stands idle this long, which frees the locks of a process that has frozen."""
_SLOW_TRIES = 3
_COMMAND_SECONDS = 30.0
_BEGIN_SECONDS = 5.0
"""BEGIN waits for nothing in Postgres, so a connection that leaves it unanswered this long is half-open."""
_RELEASE_SECONDS = 0.5
"""How long a connection has to confirm that its statement was cancelled, before it is closed."""

_AWAY = (
    OSError,
    pg.PostgresConnectionError,
    pg.OperatorInterventionError,
    pg.InsufficientResourcesError,
    pg.TransactionRollbackError,
    pg.IdleInTransactionSessionTimeoutError,
    pg.ReadOnlySQLTransactionError,
    pg.InternalClientError,
    # A newer Stead has added a column. The statement is prepared afresh on the next try.
    pg.InvalidCachedStatementError,
    # In the middle of a key rotation: the run waits for a process that has the key, and is not failed.
    sealing.Unreadable,
)


class DatabaseAway(Exception):
    """Postgres did not answer. Whether a commit in flight took effect is not known."""


class TransactionTooSlow(DatabaseAway):
    """Postgres ended a transaction because this process kept it waiting. That is our fault, and no outage."""


class Database:
    def __init__(self, pool: "asyncpg.Pool[asyncpg.Record]", cipher: Cipher, begin_seconds: float) -> None:
        self._pool = pool
        self._begin_seconds = begin_seconds
        self.cipher = cipher
        self.borrowers = 0
        """How many hold a connection, or wait for one."""

    @classmethod
    async def connect(cls, url: str, size: int = 10, key: str | None = None) -> "Database":
        cipher = Cipher(key)
        try:
            pooled = await _is_pooled(url)
            pool = await asyncpg.create_pool(
                url,
                min_size=1,
                max_size=size,
                timeout=5,
                command_timeout=_COMMAND_SECONDS,
                statement_cache_size=0 if pooled else _CACHED_STATEMENTS,
                init=partial(_use_json, cipher),
                reset=_skip_reset,
            )
        except (OSError, ValueError, pg.PostgresError, pg.InterfaceError) as error:
            where = urlsplit(url).netloc.rpartition("@")[2] if "[" not in url else "that address"
            raise SteadError(
                f"Cannot reach Postgres at {where} ({describe(error)}). Check STEAD_DATABASE_URL."
            ) from error
        if pooled:  # A pooler holds BEGIN back until one of its own connections is free.
            return cls(pool, cipher, _COMMAND_SECONDS)
        return cls(pool, cipher, _BEGIN_SECONDS)

    async def close(self) -> None:
        try:
            await asyncio.wait_for(self._pool.close(), 3)
        except _AWAY:
            self._pool.terminate()

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Connection]:
        self.borrowers += 1
        try:
            acquired = await self._pool.acquire(timeout=15)
            try:
                yield Connection(acquired)
            except TimeoutError:
                # What left this connection half-open, such as a failover, has likely done so to the idle ones too.
                await self._pool.expire_connections()
                raise
            finally:
                # The pool closes a connection that it cannot take back. That error must not replace a cancellation.
                with suppress(*_AWAY, pg.InterfaceError):
                    await self._pool.release(acquired, timeout=_RELEASE_SECONDS)
        except (*_AWAY, pg.InterfaceError) as error:
            if isinstance(error, ValueError):  # A value that asyncpg cannot encode is a bug, not an outage.
                raise
            raise DatabaseAway(describe(error)) from error
        finally:
            self.borrowers -= 1

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[Connection]:
        async with self.connection() as connection:
            try:
                idle = round(IDLE_SECONDS * 1000)
                begin = f"BEGIN; SET LOCAL idle_in_transaction_session_timeout = {idle}"
                await connection.execute(begin, timeout=self._begin_seconds)
                yield connection
                await connection.execute("COMMIT")
            except TimeoutError:
                raise  # The connection is about to be closed, and ROLLBACK might get no answer either.
            except BaseException as error:
                await _roll_back(connection)
                if isinstance(error, (*_AWAY, pg.InterfaceError)) and connection.last_pause >= IDLE_SECONDS:
                    raise TransactionTooSlow(f"A transaction stood idle for {connection.last_pause:.0f} s.") from error
                raise

    async def ping(self) -> None:
        async with self.connection() as connection:
            await connection.execute("SELECT 1", timeout=2)


async def retry_while_database_down(work: Callable[[], Awaitable[T]]) -> T:
    """Repeat idempotent work until Postgres answers. Work that is too slow each time raises `RuntimeError`."""
    delay = 0.05
    too_slow = 0
    while True:
        try:
            return await work()
        except TransactionTooSlow as error:
            # Once, it may be that the process was frozen.
            too_slow += 1
            if too_slow == _SLOW_TRIES:
                raise RuntimeError(f"Postgres has ended this transaction {too_slow} times for slowness.") from error
        except DatabaseAway as error:
            if delay == 0.05:
                log.warning("Waiting for Postgres: %s", error)
            await asyncio.sleep(delay)
            delay = min(delay * 2, 1.0)


async def _is_pooled(url: str) -> bool:
    """Whether a pooler such as PgBouncer is in between, so that a statement prepared now may be gone the next time."""
    connection = await asyncpg.connect(url, timeout=5, command_timeout=_COMMAND_SECONDS)
    try:
        # A pooler makes up the process id that it announces. Without arguments, this query prepares nothing.
        return await connection.execute(f"SELECT WHERE pg_backend_pid() = {connection.get_server_pid()}") != "SELECT 1"
    finally:
        await connection.close()


async def _roll_back(connection: Connection) -> None:
    try:
        await connection.roll_back()
    except (*_AWAY, pg.InterfaceError) as error:
        log.debug("The connection is gone, and its transaction with it: %s", error)


async def _use_json(cipher: Cipher, connection: Any) -> None:
    encode = partial(sealing.encode, cipher)
    decode = partial(sealing.decode, cipher)
    await connection.set_type_codec("json", encoder=encode, decoder=decode, schema="pg_catalog")
    await connection.set_type_codec("jsonb", encoder=dumps, decoder=json.loads, schema="pg_catalog")


async def _skip_reset(connection: Any) -> None:
    """Skip the pool's reset of a connection. Stead leaves no session state behind, so it would waste a round trip."""
