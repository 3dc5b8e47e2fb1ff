"""Gives each scalar of an agents file the type that its setting takes, whether or not it is in quotes."""

import inspect
import json
import types
import typing
from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Required, Union, get_args, get_origin

from pydantic import TypeAdapter, ValidationError

from stead.tools.tool import Options
from stead.yaml_file import Document, Place

_READERS: dict[type, TypeAdapter[Any]] = {kind: TypeAdapter(kind) for kind in (int, float, bool)}
_ONLY_NUMBERS = {int, float, timedelta, type(None)}


def annotations_of(kind: type) -> dict[str, Any]:
    """The annotation of each of a class's arguments."""
    return typing.get_type_hints(inspect.unwrap(kind.__init__))  # type: ignore[misc]


def typed_settings(document: Document, place: Place, settings: dict[str, Any], kind: type) -> dict[str, Any]:
    """Convert the arguments for a class. Under `options` are those of its tools."""
    converted: dict[str, Any] = _typed_fields(document, place, settings, annotations_of(kind))
    if isinstance(converted.get("options"), dict):
        annotations = {**typing.get_type_hints(Options), "description": str, "pin": str}
        converted["options"] = {
            tool: _typed_fields(document, [*place, "options", tool], options, annotations)
            for tool, options in converted["options"].items()
        }
    return converted


def typed(document: Document, place: Place, value: Any, annotation: Any) -> Any:
    """Convert a value, with its variables filled in. What cannot be converted is left for the setting's own check."""
    alternatives = _alternatives(annotation)
    kinds = {get_origin(each) or each for each in alternatives}
    if isinstance(value, list):
        for each in alternatives:
            if get_origin(each) in (list, Sequence):
                return [typed(document, [*place, index], item, get_args(each)[0]) for index, item in enumerate(value)]
    if isinstance(value, str) and not kinds & {str, Path, Any}:
        return _from_text(document, place, value, kinds)
    if isinstance(value, int | float) and kinds & {str, Path} and not kinds & {int, float, bool}:
        written = document.as_written(place, value)
        return written if isinstance(written, str) and "${" not in written else json.dumps(value)
    return value


def _typed_fields(document: Document, place: Place, fields: Any, annotations: Mapping[str, Any]) -> Any:
    if not isinstance(fields, dict):
        return fields
    return {name: typed(document, [*place, name], item, annotations.get(name, Any)) for name, item in fields.items()}


def _from_text(document: Document, place: Place, text: str, kinds: set[Any]) -> Any:
    if type(None) in kinds and text.strip() in ("", "null"):
        return None
    for kind, reader in _READERS.items():
        if kind in kinds or (kind is int and float in kinds):
            try:
                return reader.validate_python(text.strip())
            except ValidationError:
                continue
    if kinds <= _ONLY_NUMBERS:
        number = "a number" if float in kinds else "a whole number"
        raise document.mistake(place, f"`{place[-1]}` must be {number}, in digits with no unit or comma.")
    return text


def _alternatives(annotation: Any) -> list[Any]:
    origin = get_origin(annotation)
    if origin in (Annotated, Required):
        return _alternatives(get_args(annotation)[0])
    if origin in (Union, types.UnionType):
        return [each for member in get_args(annotation) for each in _alternatives(member)]
    if origin is Literal:
        return [type(choice) for choice in get_args(annotation)]
    return [annotation]
