"""Opens up values that pydantic cannot serialize, such as a DataFrame, whose `str` shows only a part of them.

It imports none of their libraries: a value can only come from one that is already loaded.
"""

import dataclasses
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from pydantic import BaseModel

from stead.core.text import clip

# Rows of SQLAlchemy, tables of Polars and Arrow, tensors, and the objects of many APIs' clients.
_EXPORTS = ("_asdict", "to_dicts", "to_pylist", "tolist", "to_list", "to_dict", "as_dict")


def opened(value: Any) -> Any:
    """Return a value's data one level down, as a scalar, a dict or an iterator. If there is none to get at, say so."""
    kind = type(value)
    if _is(value, "pandas", "DataFrame"):
        return _rows(value)
    if _is(value, "pandas", "Series"):
        return _series(value)
    if _is(value, "numpy", "ndarray") or _is(value, "numpy", "generic"):
        return _array(value)
    if (names := _field_names(value)) is not None:
        return {name: getattr(value, name) for name in names}
    for name in _EXPORTS:
        if callable(getattr(kind, name, None)):
            return getattr(value, name)()
    if hasattr(kind, "keys") and hasattr(kind, "__getitem__") and not _is_xml(value):
        return _record(value)
    if _defines(kind, "__str__"):
        return str(value)
    if isinstance(value, Iterable) and not _is_xml(value):
        return iter(value)
    attributes = _attributes(value)
    if attributes and not any(name.startswith("_") for name in attributes):
        return attributes
    return _not_shown(value)


def is_missing(value: Any) -> bool:
    """Whether it is one of pandas' marks for a missing value."""
    pandas = sys.modules.get("pandas")
    return any(value is getattr(pandas, name, None) for name in ("NA", "NaT"))


def is_in_memory(value: Any) -> bool:
    """Whether it is sure to be readable again, although it is opened as an iterator."""
    return _is(value, "pandas", "DataFrame") or _is(value, "pandas", "Series") or _is(value, "numpy", "ndarray")


def _is(value: Any, library: str, kind: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(library), kind, ()))


def _defines(kind: type, method: str) -> bool:
    return getattr(kind, method) is not getattr(object, method)


def _is_xml(value: Any) -> bool:
    """An element acts as a mapping of its attributes and as a list of its children, and is neither."""
    return hasattr(type(value), "itertext")


def _rows(frame: Any) -> Any:
    if _has_own_index(frame):
        frame = frame.reset_index(allow_duplicates=True)
    columns = [_label(column) for column in frame.columns]
    rows = (list(map(_cell, row)) for row in frame.itertuples(index=False, name=None))
    if len(set(columns)) < len(columns):
        return {"columns": columns, "rows": rows}
    return (dict(zip(columns, row, strict=True)) for row in rows)


def _series(series: Any) -> Any:
    if not _has_own_index(series):
        return map(_cell, series)
    if series.index.is_unique:
        return {_label(label): _cell(item) for label, item in series.items()}
    return ([label, _cell(item)] for label, item in series.items())


def _has_own_index(table: Any) -> bool:
    """Whether the index says more than a row's position."""
    return table.index.name is not None or not table.index.equals(sys.modules["pandas"].RangeIndex(len(table)))


def _label(label: Any) -> str:
    if isinstance(label, tuple):
        return " ".join(str(level) for level in label if level != "")
    return str(label)


def _cell(cell: Any) -> Any:
    is_nan = isinstance(cell, float) and cell != cell
    return None if is_nan else cell


def _array(array: Any) -> Any:
    if _is(array, "numpy", "matrix"):  # Its rows are matrices too, without end.
        array = array.A
    if array.ndim > 1 or (array.ndim == 1 and (array.dtype.names or array.dtype.kind in "Mm")):
        return iter(array)
    if array.dtype.names:
        return {name: array[name] for name in array.dtype.names}
    if array.dtype.kind in "Mm":  # As Python's values, nanoseconds would be bare integers.
        return str(array)
    if array.ndim == 1:
        return _in_slices(array)
    item = array.tolist()
    return str(item) if _is(item, "numpy", "generic") else item


def _in_slices(vector: Any) -> Iterator[Any]:
    """Convert no more of a vector than is read."""
    for start in range(0, len(vector), 10_000):
        yield from vector[start : start + 10_000].tolist()


def _field_names(value: Any) -> list[str] | None:
    """The fields of a declared record. Those of an ORM's row are its columns, so that no relation is loaded."""
    kind = type(value)
    if isinstance(value, BaseModel):
        return [name for name, field in type(value).model_fields.items() if not field.exclude]
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    if hasattr(kind, "__attrs_attrs__"):
        return [field.name for field in kind.__attrs_attrs__ if field.repr]
    if any(callable(getattr(kind, name, None)) for name in _EXPORTS):
        return None  # Its author has said what to show.
    if hasattr(kind, "__mapper__"):
        return [column.key for column in kind.__mapper__.column_attrs]
    if hasattr(getattr(kind, "_meta", None), "concrete_fields"):
        return [field.attname for field in kind._meta.concrete_fields]
    return None


def _record(row: Any) -> Any:
    """A database driver's row. After a join, two of its columns may have one name."""
    names = list(row.keys())
    if len(set(names)) < len(names):
        return [[name, row[position]] for position, name in enumerate(names)]
    return {name: row[name] for name in names}


def _attributes(value: Any) -> dict[str, Any]:
    if callable(value):
        return {}
    slots = [name for kind in type(value).__mro__ for name in getattr(kind, "__slots__", ())]
    in_slots = {name: getattr(value, name) for name in slots if hasattr(value, name)}
    return {**in_slots, **getattr(value, "__dict__", {})}


def _not_shown(value: Any) -> str:
    kind = type(value)
    words = f"Not shown: the tool returned a {kind.__name__}, which has no JSON form"
    if not _defines(kind, "__repr__"):
        return f"[{words}.]"
    return f"[{words}. Its repr may leave data out: {clip(repr(value), 2000)}]"
