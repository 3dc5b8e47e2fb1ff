"""A connection that sends a transaction's consecutive writes as one statement. Round trips are most of their cost."""

import functools
import re
from typing import Any

import asyncpg

_MOST = 10
_APPEND_ONLY = ("events", "messages")
_TABLE = re.compile(r"(?:INSERT INTO|UPDATE|DELETE FROM) (\w+)")
_PARAMETER = re.compile(r"\$(\d+)")


class Batching(asyncpg.Connection):  # type: ignore[type-arg]
    """Every query sends the held writes first, so none can tell that they were held."""

    __slots__ = ("_held",)

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._held: list[tuple[str, tuple[Any, ...]]] = []

    async def write(self, statement: str, *values: Any) -> None:
        """One INSERT, UPDATE or DELETE that reads no other table. Its error may surface as late as the commit."""
        if len(self._held) >= _MOST or any(_clash(statement, held) for held, _ in self._held):
            await self._send()
        self._held.append((statement, values))
        if not self.is_in_transaction():
            await self._send()

    def drop_held(self) -> None:
        self._held = []

    async def execute(self, *arguments: Any, **options: Any) -> str:
        await self._send()
        return await super().execute(*arguments, **options)

    async def executemany(self, *arguments: Any, **options: Any) -> None:
        await self._send()
        await super().executemany(*arguments, **options)

    async def fetch(self, *arguments: Any, **options: Any) -> Any:
        await self._send()
        return await super().fetch(*arguments, **options)

    async def fetchrow(self, *arguments: Any, **options: Any) -> Any:
        await self._send()
        return await super().fetchrow(*arguments, **options)

    async def fetchval(self, *arguments: Any, **options: Any) -> Any:
        await self._send()
        return await super().fetchval(*arguments, **options)

    async def _send(self) -> None:
        if self._held:
            held, self._held = self._held, []
            joined = _joined(tuple((statement, len(values)) for statement, values in held))
            await super().execute(joined, *(value for _, values in held for value in values))


@functools.lru_cache(4096)
def _clash(one: str, other: str) -> bool:
    """The parts of a statement do not see each other's rows, and run in no set order."""
    table = _TABLE.findall(one)[0]
    return table == _TABLE.findall(other)[0] and table not in _APPEND_ONLY


@functools.lru_cache(1024)
def _joined(statements: tuple[tuple[str, int], ...]) -> str:
    parts, before = [], 0
    for statement, count in statements:
        parts.append(_PARAMETER.sub(lambda found, before=before: f"${int(found[1]) + before}", statement))  # type: ignore[misc]
        before += count
    *earlier, last = parts
    return f"WITH {', '.join(f'w{n} AS ({part})' for n, part in enumerate(earlier))} {last}" if earlier else last
