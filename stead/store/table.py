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


@dataclasses.dataclass(frozen=True)
class Loaded:
    """A row as it was stored, and as much of it as this version of Stead knows."""

    stored: Any
    known: Mapping[str, Any]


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
        """A newer Stead may have stored fields that this one does not know. They are no error."""
        return self._adapter.validate_python({column: record[column] for column in self._fields}, extra="ignore")

    def dump(self, row: Row) -> dict[str, Any]:
        values = zip(self._columns, self._values(row), strict=True)
        return {column: value if type(value) in _PLAIN else _stored(value) for column, value in values}

    async def select(self, connection: Connection, clause: str, *values: Any, without: str | None = None) -> list[Row]:
        """`without` names a large column that is read as None. Never write such a row back."""
        columns = ", ".join(f'NULL AS "{name}"' if name == without else f'"{name}"' for name in self._fields)
        records = await connection.fetch(f"SELECT {columns} FROM {self._name} {clause}", *values)
        return [self.load(record) for record in records]

    async def insert(self, connection: Connection, rows: Iterable[Row]) -> None:
        values = [list(self.dump(row).values()) for row in rows]
        if len(values) == 1:
            await connection.write(self._insert, *values[0])
        else:
            await connection.executemany(self._insert, values)

    async def update(
        self, connection: Connection, row: Row, before: Mapping[str, Any] | None = None, loaded: Loaded | None = None
    ) -> dict[str, Any]:
        """Write the row, or only the columns that differ from an earlier `dump`. Returns its dump.

        With `loaded`, a model that is stored as JSON keeps the fields that a newer Stead wrote into it.
        """
        now = self.dump(row)
        changed = [c for c in self._columns if c not in self._key and (before is None or before[c] != now[c])]
        written = {column: now[column] for column in [*changed, *self._key]}
        for column in changed:
            if loaded and isinstance(getattr(row, column), BaseModel):
                written[column] = _with_unknown(loaded.stored[column], loaded.known[column], now[column])
        if changed:
            terms = [f'"{column}" = ${number}' for number, column in enumerate([*changed, *self._key], start=1)]
            assignments, condition = ", ".join(terms[: len(changed)]), " AND ".join(terms[len(changed) :])
            await connection.write(
                f"UPDATE {self._name} SET {assignments} WHERE {condition}",
                *written.values(),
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


def _with_unknown(stored: Any, known: Any, new: Any) -> Any:
    """`new`, with the fields at any depth that `stored` has and `known` lacks."""
    if stored == known:
        return new
    if all(isinstance(value, dict) for value in (stored, known, new)):
        merged = {name: _with_unknown(stored.get(name), known.get(name), value) for name, value in new.items()}
        return {name: value for name, value in stored.items() if name not in known} | merged
    if all(isinstance(value, list) for value in (stored, known, new)) and len(stored) == len(known):
        return [stored[known.index(item)] if item in known else item for item in new]
    return new
