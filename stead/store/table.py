"""Stores dataclasses as rows, and writes back only what has changed."""

import dataclasses
import operator
import pickle
import secrets
import time
from collections.abc import Iterable
from datetime import datetime
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, TypeAdapter

from stead.core.text import clean
from stead.store.database import Connection

Row = TypeVar("Row")

_IMMUTABLE = frozenset((type(None), bool, int, datetime))
_MUTABLE = (list, dict)
_SNAPSHOT = "_table_snapshot"


def new_id(kind: str) -> str:
    return f"{kind}_{int(time.time()):08x}{secrets.token_hex(8)}"


@dataclasses.dataclass
class _Snapshot:
    """A row as Postgres has it."""

    columns: dict[str, Any]
    """Each column's value in a form that shares nothing with the row, so that a change made in place shows."""
    stored: Any = None
    """The record that the row was loaded from, which may hold fields of a newer Stead."""
    known: dict[str, Any] | None = None
    """As much of that record as this version knows."""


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
        self._field_list = ", ".join(f'"{name}"' for name in self._fields)
        names = ", ".join(f'"{column}"' for column in self._columns)
        places = ", ".join(f"${number}" for number in range(1, len(self._columns) + 1))
        self._insert = f"INSERT INTO {name} ({names}) VALUES ({places})"

    def load(self, record: Any, *, to_change: bool = False) -> Row:
        """Make a row of a record. With `to_change`, `update` later writes only what differs from it.

        A newer Stead may have stored fields that this one does not know. They are no error, and `update` keeps them.
        """
        row = self._adapter.validate_python({column: record[column] for column in self._fields}, extra="ignore")
        if to_change:
            known = self._dump(row)
            setattr(row, _SNAPSHOT, _Snapshot(self._detached(row, known), record, known))
        return row

    async def select(
        self, connection: Connection, clause: str, *values: Any, without: str | None = None, to_change: bool = False
    ) -> list[Row]:
        """`without` names a large column that is read as None. Never write such a row back."""
        columns = self._field_list
        if without:
            columns = columns.replace(f'"{without}"', f'NULL AS "{without}"')
        records = await connection.fetch(f"SELECT {columns} FROM {self._name} {clause}", *values)
        return [self.load(record, to_change=to_change) for record in records]

    async def insert(self, connection: Connection, rows: Iterable[Row]) -> None:
        values = []
        for row in rows:
            dump = self._dump(row)
            setattr(row, _SNAPSHOT, _Snapshot(self._detached(row, dump)))
            values.append(list(dump.values()))
        if len(values) == 1:
            await connection.write(self._insert, *values[0])
        else:
            await connection.executemany(self._insert, values)

    async def update(self, connection: Connection, row: Row, *, keep_unknown: bool = True) -> None:
        """Write the columns that have changed, or all of them for a row that was not loaded `to_change`."""
        before: _Snapshot = getattr(row, _SNAPSHOT, None) or _Snapshot({})
        dump = self._dump(row)
        now = self._detached(row, dump)
        changed = {}
        for column, value in dump.items():
            if column in self._key or before.columns.get(column, ...) == now[column]:
                continue
            if keep_unknown and before.known and isinstance(getattr(row, column), BaseModel):
                value = _with_unknown(before.stored[column], before.known[column], value)
            changed[column] = value
        setattr(row, _SNAPSHOT, _Snapshot(now, before.stored, before.known))
        if changed:
            terms = [f'"{column}" = ${number}' for number, column in enumerate([*changed, *self._key], start=1)]
            assignments = ", ".join(terms[: len(changed)])
            condition = " AND ".join(terms[len(changed) :])
            key = [dump[column] for column in self._key]
            await connection.write(f"UPDATE {self._name} SET {assignments} WHERE {condition}", *changed.values(), *key)

    def _dump(self, row: Row) -> dict[str, Any]:
        values = zip(self._columns, self._values(row), strict=True)
        return {column: value if type(value) in _IMMUTABLE else _stored(value) for column, value in values}

    def _detached(self, row: Row, dump: dict[str, Any]) -> dict[str, Any]:
        """The dump, with each list or dict that is still the row's own replaced by a copy that can be compared."""
        detached = dict(dump)
        for column, value in dump.items():
            if isinstance(value, _MUTABLE) and value is getattr(row, column):
                detached[column] = pickle.dumps(value)  # Far quicker than a deep copy. It is never loaded.
        return detached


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
