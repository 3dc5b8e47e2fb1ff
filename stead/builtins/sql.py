"""Read-only queries on Postgres."""

import asyncio
import logging
import string
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Annotated, Any
from urllib.parse import parse_qs, unquote, urlsplit

import asyncpg
from asyncpg import exceptions as pg
from pydantic import Field

from stead.builtins.base import (
    CHARACTERS,
    SPARE_SECONDS,
    Builtin,
    Characters,
    Count,
    Overrides,
    Prefix,
    Seconds,
    ToolSpec,
    checked,
)
from stead.core.errors import ToolError, TransientError
from stead.core.text import clip, describe, dumps
from stead.tools.tool import Options

log = logging.getLogger(__name__)

_CELL_CHARACTERS = 2000
_CONNECTIONS = 5
_NATIVE_TYPES = ("bool", "int2", "int4", "int8")

# A read-only transaction does not stop these roles from reaching the server's files, programs or other sessions.
_TOO_POWERFUL = """
SELECT EXISTS (
    SELECT FROM pg_roles WHERE pg_has_role(session_user, oid, 'MEMBER') AND (rolsuper OR rolreplication OR rolname IN
        ('pg_read_server_files', 'pg_write_server_files', 'pg_execute_server_program', 'pg_signal_backend'))
)"""
# Every role may call this unless that is revoked, and what it writes to the WAL outlives a rollback.
_CAN_EMIT = """
SELECT EXISTS (
    SELECT FROM pg_proc p, pg_roles r WHERE proname = 'pg_logical_emit_message'
        AND pg_has_role(session_user, r.oid, 'MEMBER') AND has_function_privilege(r.oid, p.oid, 'EXECUTE')
) AND NOT pg_is_in_recovery()"""
_TABLES = """
SELECT c.oid::regclass::text AS table,
    string_agg(quote_ident(attname) || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attnum) AS columns
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace JOIN pg_attribute ON attrelid = c.oid
WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT relispartition AND nspname !~ '^(pg_|information_schema$)'
    AND attnum > 0 AND NOT attisdropped AND has_schema_privilege(n.oid, 'USAGE')
    AND has_column_privilege(c.oid, attnum, 'SELECT') AND strpos(lower(c.oid::regclass::text), lower($1)) > 0
GROUP BY c.oid ORDER BY 1"""


class SQL(Builtin):
    """Queries the Postgres at `url`. What may be read is decided by that role's grants."""

    @checked
    def __init__(
        self,
        *,
        url: str,
        about: str = "",
        max_rows: Count = 200,
        seconds: Seconds = 10,
        max_characters: Characters = CHARACTERS,
        options: Overrides = None,
        prefix: Prefix = "",
    ) -> None:
        try:
            parts = urlsplit(url)
        except ValueError:
            parts = None
        if parts is None or parts.scheme not in ("postgres", "postgresql"):
            raise self._definition_error("`url` must be like postgresql://reader:password@host/database")
        passwords = [parts.password or "", unquote(parts.password or ""), *parse_qs(parts.query).get("password", [])]
        self._hidden = list(dict.fromkeys(filter(None, passwords)))
        self._url = url
        self._max_rows = max_rows
        self._seconds = seconds
        self._characters = max_characters
        self._connection_slots: dict[asyncio.AbstractEventLoop, asyncio.Semaphore] = {}
        self._role_checked = False
        read: Options = {"effect": "read", "timeout": seconds + SPARE_SECONDS}
        note = f"It gives at most {max_rows} rows, and has {seconds:g} s. {about}"
        self._set_tools(
            [ToolSpec(self._sql_query, read, note), ToolSpec(self._sql_tables, read, about)], options, prefix
        )

    async def _sql_query(self, query: Annotated[str, Field(max_length=30_000)]) -> dict[str, Any]:
        """Run one read-only SELECT on a PostgreSQL database. Values other than integers and booleans come as text."""
        return await self._select(_strip_terminator(query))

    async def _sql_tables(self, containing: str = "") -> dict[str, Any]:
        """List the tables and views that can be queried, with their columns.

        Args:
            containing: Only those with this in their name.
        """
        return await self._select(_TABLES, containing)

    async def _select(self, query: str, *values: str) -> dict[str, Any]:
        async with self._session() as connection:
            # Parsed alone first, the query is known to be one whole statement, which cannot close the bracket below.
            statement = await connection.prepare(query)
            columns = statement.get_attributes()
            if not columns or len(statement.get_parameters()) != len(values):
                raise ToolError("Only a SELECT can be run, with no $1 parameters: the database is read-only.")
            # The server cuts long values, so that they never reach the worker's memory.
            cells = [_bounded_cell(f"c{n}", column.type.name) for n, column in enumerate(columns)]
            names = ", ".join(f"c{n}" for n in range(len(columns)))
            try:
                bounded = await connection.prepare(f"SELECT {', '.join(cells)} FROM (\n{query}\n) AS query ({names})")
            except (pg.PostgresSyntaxError, pg.FeatureNotSupportedError) as error:
                raise ToolError("Only a SELECT can be run: the database is read-only.") from error
            rows: list[list[Any]] = []
            result = {"columns": [column.name for column in columns], "rows": rows}
            room = self._characters
            async for record in bounded.cursor(*values, prefetch=min(self._max_rows + 1, 50)):
                row = [clip(value, _CELL_CHARACTERS) if isinstance(value, str) else value for value in record]
                room -= len(dumps(row)) + 1
                if len(rows) == self._max_rows or room < 0:
                    return {**result, "cut": f"There is more than these {len(rows)} rows. Ask for less, or aggregate."}
                rows.append(row)
            return result

    @asynccontextmanager
    async def _session(self) -> AsyncIterator["asyncpg.Connection[asyncpg.Record]"]:
        """Open a connection for one query, which never commits: no setting or lock can outlive it."""
        async with self._connection_slots.setdefault(asyncio.get_running_loop(), asyncio.Semaphore(_CONNECTIONS)):
            connection = await self._connect()
            try:
                async with asyncio.timeout(self._seconds):
                    await connection.transaction(readonly=True).start()
                    await connection.execute(f"SET LOCAL statement_timeout = {int(self._seconds * 1000) + 1}")
                    # As the first query, this also fixes the transaction as read-only for good.
                    if await connection.fetchval(_TOO_POWERFUL):
                        raise ToolError(
                            "No query is run, because this tool's database role has an administrator's rights."
                            " The agent's author must give it a role that can only SELECT."
                        )
                    await self._warn_if_role_can_write_wal(connection)
                    yield connection
            except (TimeoutError, pg.QueryCanceledError) as error:
                raise ToolError(f"The query took more than {self._seconds:g} s, and was stopped.") from error
            except (OSError, pg.PostgresConnectionError, pg.OperatorInterventionError) as error:
                raise TransientError(f"The connection to the database broke ({describe(error)}).") from error
            except pg.PostgresError as error:
                raise ToolError(f"Postgres refused the query: {error}") from error
            finally:
                with suppress(OSError, pg.PostgresError, pg.InterfaceError):
                    await connection.close(timeout=3)

    async def _warn_if_role_can_write_wal(self, connection: "asyncpg.Connection[asyncpg.Record]") -> None:
        if self._role_checked:
            return
        if await connection.fetchval(_CAN_EMIT):
            log.warning(
                "The database role of %s can write to the WAL, and to whatever consumes it, without approval."
                " Use a standby, or REVOKE EXECUTE on both pg_logical_emit_message functions FROM PUBLIC.",
                self.tools[0].name,
            )
        self._role_checked = True

    async def _connect(self) -> "asyncpg.Connection[asyncpg.Record]":
        try:
            return await asyncpg.connect(self._url, timeout=10, statement_cache_size=0)
        except (OSError, pg.PostgresConnectionError, pg.OperatorInterventionError, pg.TooManyConnectionsError) as error:
            raise TransientError(f"The database cannot be reached ({describe(error)}).") from error
        except pg.PostgresError as error:
            raise ToolError(f"The database refused the connection: {error}") from error
        except ValueError:  # Its message may quote a piece of the password.
            raise ToolError("This tool's database URL is not valid. Special characters must be escaped.") from None


def _bounded_cell(column: str, type_name: str) -> str:
    """Write the SQL that selects a column, cut one character past the limit so that the cut shows."""
    if type_name in _NATIVE_TYPES:
        return column
    return f"left({column}::text, {_CELL_CHARACTERS + 1})"


def _strip_terminator(query: str) -> str:
    """Remove a query's closing semicolons, and a comment after them. A regular expression for this is quadratic."""
    query = query.rstrip()
    comment = query.find("--", max(query.rfind("\n"), query.rfind("'")) + 1)
    if comment >= 0 and query[:comment].rstrip().endswith(";"):
        query = query[:comment]
    return query.rstrip(f";{string.whitespace}")
