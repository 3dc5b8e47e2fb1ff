"""A connection that sends a transaction's consecutive writes as one statement. Round trips are most of their cost."""

import functools
import re
import time
from typing import TYPE_CHECKING, Any

_MOST = 10
_APPEND_ONLY = ("events", "messages", "origins")
_TABLE = re.compile(r"(?:INSERT INTO|UPDATE|DELETE FROM) (\w+)")
_PARAMETER = re.compile(r"\$(\d+)")


class Connection:
    """One loan of a connection from the pool. Every query sends the held writes first, so none can tell of them.

    It is no subclass of asyncpg's: once a connection is lost, the pool's proxy has only asyncpg's own methods.
    """

    def __init__(self, lent: Any) -> None:
        self._lent = lent
        self._held: list[tuple[str, tuple[Any, ...]]] = []
        self._answered_at = time.monotonic()
        self.last_pause = 0.0
        """How many seconds Postgres was kept waiting for the latest statement."""

    async def write(self, statement: str, *values: Any) -> None:
        """One INSERT, UPDATE or DELETE that reads no other table.

        Until the commit its error may still surface, and its values must not be changed.
        """
        if len(self._held) >= _MOST or any(_clash(statement, held) for held, _ in self._held):
            await self._send()
        self._held.append((statement, values))
        self._note_pause()
        if not self._lent.is_in_transaction():
            await self._send()

    async def roll_back(self) -> None:
        self._held = []
        await self._lent.execute("ROLLBACK")

    async def execute(self, *arguments: Any, **options: Any) -> str:
        return str(await self._query("execute", *arguments, **options))

    async def _query(self, method: str, *arguments: Any, **options: Any) -> Any:
        await self._send()
        return await self._ask(method, *arguments, **options)

    executemany = functools.partialmethod(_query, "executemany")
    fetch = functools.partialmethod(_query, "fetch")
    fetchrow = functools.partialmethod(_query, "fetchrow")
    fetchval = functools.partialmethod(_query, "fetchval")

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            """asyncpg's other methods, for tests and benchmarks. They send no held write, so mypy refuses them."""
            return getattr(self._lent, name)

    async def _send(self) -> None:
        if self._held:
            held, self._held = self._held, []
            joined = _joined(tuple((statement, len(values)) for statement, values in held))
            await self._ask("execute", joined, *(value for _, values in held for value in values))

    async def _ask(self, method: str, *arguments: Any, **options: Any) -> Any:
        self._note_pause()
        answer = await getattr(self._lent, method)(*arguments, **options)
        self._answered_at = time.monotonic()
        return answer

    def _note_pause(self) -> None:
        self.last_pause = time.monotonic() - self._answered_at


@functools.lru_cache(4096)
def _clash(one: str, other: str) -> bool:
    """The parts of a statement do not see each other's rows, and run in no set order."""
    table = _TABLE.findall(one)[0]
    appends = table in _APPEND_ONLY and one.startswith("INSERT") and other.startswith("INSERT")
    return table == _TABLE.findall(other)[0] and not appends


@functools.lru_cache(1024)
def _joined(statements: tuple[tuple[str, int], ...]) -> str:
    parts, before = [], 0
    for statement, count in statements:
        parts.append(_PARAMETER.sub(lambda found, before=before: f"${int(found[1]) + before}", statement))  # type: ignore[misc]
        before += count
    *earlier, last = parts
    return f"WITH {', '.join(f'w{n} AS ({part})' for n, part in enumerate(earlier))} {last}" if earlier else last
