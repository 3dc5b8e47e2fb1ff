"""Which keys a JSON Schema names at each place in a value."""

from collections.abc import Iterator
from typing import Any

_Schema = dict[str, Any]
_SAME_PLACE = ("anyOf", "oneOf", "allOf", "items", "prefixItems", "then", "else")
"""A place is told by its keys alone, so a list's items are where the list is."""


class Shape:
    """It remembers each place that it is asked about, so make one for each call."""

    def __init__(self, schema: _Schema) -> None:
        self._root = schema
        self._places: dict[tuple[str, ...], list[_Schema]] = {(): self._alternatives([schema])}

    def names(self, place: tuple[str, ...], key: str) -> bool:
        """Whether the key is a property of the object that these keys lead to."""
        return any(key in _properties(schema) for schema in self._at(place))

    def has(self, path: tuple[str, ...]) -> bool:
        return all(self.names(path[:depth], key) for depth, key in enumerate(path))

    def _at(self, place: tuple[str, ...]) -> list[_Schema]:
        if place not in self._places:
            inner = [
                _properties(each).get(place[-1], each.get("additionalProperties")) for each in self._at(place[:-1])
            ]
            self._places[place] = self._alternatives(inner)
        return self._places[place]

    def _alternatives(self, waiting: list[Any]) -> list[_Schema]:
        found: dict[int, _Schema] = {}
        while waiting:
            schema = waiting.pop()
            if isinstance(schema, dict) and id(schema) not in found:
                found[id(schema)] = schema
                waiting += self._beside(schema)
        return list(found.values())

    def _beside(self, schema: _Schema) -> Iterator[Any]:
        for keyword in _SAME_PLACE:
            inner = schema.get(keyword)
            yield from inner if isinstance(inner, list) else [inner]
        if isinstance(reference := schema.get("$ref"), str) and reference.startswith("#"):
            target: Any = self._root
            for name in reference.split("/")[1:]:
                target = target.get(name.replace("~1", "/").replace("~0", "~")) if isinstance(target, dict) else None
            yield target


def _properties(schema: _Schema) -> _Schema:
    properties = schema.get("properties")
    return properties if isinstance(properties, dict) else {}
