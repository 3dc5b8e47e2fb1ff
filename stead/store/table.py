"""Dataclasses to rows and back."""

import dataclasses
import operator
import secrets
import time
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, TypeAdapter

from stead.core.text import clean
from stead.store.database import Connection

Row = TypeVar("Row")

_PLAIN = frozenset((type(None), bool, int, list, datetime))


def new_id(kind: str) -> str:
    return f"{kind}_{int(time.time()):08x}{secrets.token_hex(8)}"


class Table(Generic[Row]):
    def __init__(
        self, name: str, row: type[Row], key: tuple[str, ...] = ("id",), derived: tuple[str, ...] = ()
    ) -> None:
        """`derived` names properties that are stored too, for SQL that cannot look inside sealed content."""
        self._name = name
        self._key = key
        self._adapter = TypeAdapter(row)
        self._fields = [field.name for field in dataclasses.fields(row)]  # type: ignore[arg-type]
        self._columns = [*self._fields, *derived]
        self._values = operator.attrgetter(*self._columns)
        names = ", ".join(f'"{column}"' for column in self._columns)
        places = ", ".join(f"${number}" for number in range(1, len(self._columns) + 1))
        self._insert = f"INSERT INTO {name} ({names}) VALUES ({places})"

    def load(self, record: Any) -> Row:
        return self._adapter.validate_python({column: record[column] for column in self._fields})

    def dump(self, row: Row) -> dict[str, Any]:
        values = zip(self._columns, self._values(row), strict=True)
        return {column: value if type(value) in _PLAIN else _stored(value) for column, value in values}

    async def select(self, connection: Connection, clause: str, *values: Any) -> list[Row]:
        return [self.load(record) for record in await connection.fetch(f"SELECT * FROM {self._name} {clause}", *values)]

    async def insert(self, connection: Connection, rows: Iterable[Row]) -> None:
        values = [list(self.dump(row).values()) for row in rows]
        if len(values) == 1:
            await connection.write(self._insert, *values[0])
        else:
            await connection.executemany(self._insert, values)

    async def update(self, connection: Connection, row: Row, before: Mapping[str, Any] | None = None) -> dict[str, Any]:
        """Write the row, or only the columns that differ from an earlier `dump`. Returns its dump."""
        now = self.dump(row)
        changed = [c for c in self._columns if c not in self._key and (before is None or before[c] != now[c])]
        if changed:
            terms = [f'"{column}" = ${number}' for number, column in enumerate([*changed, *self._key], start=1)]
            assignments, condition = ", ".join(terms[: len(changed)]), " AND ".join(terms[len(changed) :])
            await connection.write(
                f"UPDATE {self._name} SET {assignments} WHERE {condition}",
                *(now[column] for column in [*changed, *self._key]),
            )
        return now


def where(**equal: Any) -> tuple[str, list[Any]]:
    """A condition on the columns whose value is not None, and its parameters."""
    given = {column: value for column, value in equal.items() if value is not None}
    terms = [f'"{column}" = ${number}' for number, column in enumerate(given, start=1)]
    return " AND ".join(terms) or "true", list(given.values())


def _stored(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    return clean(value) if isinstance(value, str) else value
