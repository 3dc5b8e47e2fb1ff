"""YAML that people write, with the line of every value kept for error messages."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from stead.core.decoding import decode
from stead.core.errors import SteadError
from stead.core.text import MAX_DEPTH

MAX_BYTES = 5_000_000
MAX_VALUES = 200_000
_NO_BREAK_SPACE = re.compile(r"^[ -]*(\w+:)?\xa0", re.MULTILINE)

Place = Sequence[str | int]


class Mistake(SteadError):
    """A problem that already names its file and line."""


@dataclass(frozen=True)
class Document:
    path: Path
    data: Any
    node: yaml.Node

    def line(self, place: Place = ()) -> int:
        """Find the line of the deepest part of `place` that exists."""
        node = self.node
        line = node.start_mark.line
        for part in place:
            if isinstance(node, yaml.MappingNode):
                for key, value in node.value:
                    if key.value == part:
                        line = key.start_mark.line
                        node = value
                        break
            elif isinstance(node, yaml.SequenceNode) and isinstance(part, int) and part < len(node.value):
                node = node.value[part]
                line = node.start_mark.line
        return int(line) + 1

    def as_written(self, place: Place, value: Any) -> Any:
        """Copy the value at `place` with each scalar as the file spells it: `010` and `true` stay those texts."""
        if isinstance(value, dict):
            return {key: self.as_written([*place, key], item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.as_written([*place, index], item) for index, item in enumerate(value)]
        node: Any = self.node
        for part in place:
            if isinstance(node, yaml.MappingNode):
                node = {key.value: item for key, item in node.value}.get(part)
            elif isinstance(node, yaml.SequenceNode):
                node = node.value[part]
        if isinstance(node, yaml.ScalarNode):
            return node.value
        return value

    def mistake(self, place: Place, problem: str) -> Mistake:
        return Mistake(f"{self.path}, line {self.line(place)}: {problem}")


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise SteadError(f"Cannot read {path}: {error.strerror}.") from error
    if len(data) > limit:
        raise SteadError(f"{path} is larger than {limit:,} bytes.")
    return decode(data).rstrip("\x1a")


def read(path: Path) -> list[Document]:
    """Read every document in the file that is not empty."""
    text = read_text(path)
    documents = []
    try:
        loader = _Loader(text)
        while loader.check_node() and (node := loader.get_node()):
            _check_structure(path, node)
            if (data := loader.construct_document(node)) is not None:
                documents.append(Document(path, data, node))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        if (space := _NO_BREAK_SPACE.search(text)) and (at := text.count("\n", 0, space.end()) + 1) <= line:
            raise Mistake(f"{path}, line {at}: replace the no-break space (U+00A0) with a plain one.") from error
        hint = _hint(f"{error.context} {error.problem}")
        raise Mistake(f"{path}, line {line}: {error.problem}.{hint}") from error
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise Mistake(f"{path}, line {line}: remove the control character U+{error.character:04X}.") from error
    except (RecursionError, ValueError) as error:
        raise Mistake(f"{path}: a value is nested too deeply, or is not what its form says.") from error
    return documents


class _Loader(yaml.SafeLoader):
    """Dates stay text, as they are in JSON."""


_Loader.add_constructor("tag:yaml.org,2002:timestamp", _Loader.yaml_constructors["tag:yaml.org,2002:str"])


def _check_structure(path: Path, root: yaml.Node) -> None:
    """Refuse repeated keys, of which YAML keeps the last in silence, and aliases that multiply without bound."""
    pending = [(root, 0)]
    count = 0
    while pending:
        node, depth = pending.pop()
        count += 1
        if count > MAX_VALUES or depth > MAX_DEPTH:
            raise Mistake(f"{path}, line {node.start_mark.line + 1}: too many values, or too deeply nested.")
        if isinstance(node, yaml.SequenceNode):
            pending += [(item, depth + 1) for item in node.value]
        elif isinstance(node, yaml.MappingNode):
            seen = set()
            for key, value in node.value:
                if isinstance(key, yaml.ScalarNode) and key.value in seen:
                    raise Mistake(f"{path}, line {key.start_mark.line + 1}: `{key.value}` is given twice. Keep one.")
                if isinstance(key, yaml.ScalarNode):
                    seen.add(key.value)
                pending.append((value, depth + 1))


def _hint(problem: str) -> str:
    hints = {
        "'\\t'": "Indent with spaces, not tabs.",
        "mapping values are not allowed": "Put a text that holds `: ` in quotes, and check the indentation.",
        "but got '{'": "Inside [...] or {...}, put a ${VAR} in quotes.",
        "scanning an alias": "Put a text that starts with * in quotes.",
        "undefined alias": "Put a text that starts with * in quotes.",
        "unhashable": "Put a text that starts with { in quotes.",
        "expected <block end>": "Check the indentation.",
        "end of stream": "Close the quote or bracket that is still open.",
        "could not find expected ':'": "Indent the lines of a long text under `|`.",
    }
    return next((f" {hint}" for sign, hint in hints.items() if sign in problem), "")
