"""Reads cases from YAML, JSON Lines and JSON, and names a bad one by file and line."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError

from stead import yaml_file
from stead.core.budget import Budget
from stead.core.errors import SteadError
from stead.core.hints import suggest
from stead.evals import cases
from stead.evals.cases import Case
from stead.yaml_file import Mistake, Place

YAML = (".yaml", ".yml")
JSON = (".jsonl", ".ndjson", ".json")
MAX_JSON_BYTES = 200_000_000

_SEPARATORS = re.compile(r"(?:[\s,\ufeff]|(?:#|//)[^\n]*)*")
_SURPRISING_NUMBER = re.compile(r"[-+]?0[0-9_]+|.*:.*")
_MODELS: dict[str, type[BaseModel]] = {
    "expect": cases.Expect,
    "reviews": cases.ScriptedRuling,
    "replies": cases.ScriptedReply,
    "sub_agents": cases.Script,
    "calls": cases.CallPattern,
    "forbidden": cases.CallPattern,
    "steps": cases.Range,
    "usd": cases.Range,
    "budget": Budget,
    "turns": cases.Turn,
}


@dataclass(frozen=True)
class _Entry:
    """A value, and a way to find the line of any part of it."""

    data: Any
    line: Callable[[Place], int]

    def child(self, key: str | int) -> "_Entry":
        return _Entry(self.data[key], lambda place: self.line([key, *place]))


def load(paths: Sequence[Path]) -> list[Case]:
    """Every case in these files, and in the case files that lie directly in these folders."""
    found: dict[str, Case] = {}
    for path in dict.fromkeys(file for given in paths for file in _files(given)):
        for case in _read(path):
            if (first := found.setdefault(case.name, case)) is not case:
                raise Mistake(f"{case.where}: the name `{case.name}` is taken by the case at {first.where}.")
    return list(found.values())


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    # A folder's .json files are more likely reports than cases.
    kinds = set(YAML + JSON) - {".json"}
    files = [file for file in path.iterdir() if file.suffix.lower() in kinds and not file.name.startswith(".")]
    if files:
        return sorted(files)
    raise SteadError(f"{path} holds no .yaml or .jsonl file.")


def _read(path: Path) -> list[Case]:
    suffix = path.suffix.lower()
    if suffix in YAML:
        entries = _yaml_entries(path)
    elif suffix in JSON:
        entries = _json_entries(path)
    else:
        raise SteadError(f"{path}: cases go in a .yaml or a .jsonl file.")

    found = []
    defaults = _on_line({}, 1)
    for entry in entries:
        if isinstance(entry.data, dict) and entry.data.keys() & {"defaults", "cases"}:
            for key in entry.data.keys() - {"defaults", "cases"}:
                raise Mistake(f"{path}, line {entry.line([key])}: `{key}` belongs under `defaults`, or in a case.")
            if entry.data.get("defaults"):
                defaults = entry.child("defaults")
            if not isinstance(defaults.data, dict):
                raise Mistake(f"{path}, line {defaults.line([])}: `defaults` is a mapping, like a case.")
            if not entry.data.get("cases"):
                continue
            entry = entry.child("cases")
        for item in _items(entry):
            if item.data is not None:
                found.append(_case(path, item, defaults))
    if not found:
        raise SteadError(f"{path} holds no case.")
    return found


def _items(entry: _Entry) -> list[_Entry]:
    """The items of a list, or else the entry itself."""
    if isinstance(entry.data, list):
        return [entry.child(index) for index in range(len(entry.data))]
    return [entry]


def _case(path: Path, entry: _Entry, defaults: _Entry) -> Case:
    own = entry.data
    line = entry.line([])
    if not isinstance(own, dict):
        raise Mistake(f"{path}, line {line}: a case is a mapping, with at least `name` and `goal`.")
    data = {**defaults.data, **own}
    if isinstance(own.get("expect"), dict) and isinstance(defaults.data.get("expect"), dict):
        data["expect"] = {**defaults.data["expect"], **own["expect"]}
    try:
        return Case.model_validate(data).place(path, line)
    except ValidationError as error:
        # A misspelt key also makes the right one missing, and is the more useful of the two to hear of.
        first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
        place = first["loc"]
        inherited = _depth(defaults.data, place) > _depth(own, place)
        source = defaults if inherited else entry
        where = f"{path}, line {source.line(place)}"
        raise Mistake(f"{where}: {_explain(first['type'], place, first['msg'], first['input'])}") from error


def _depth(data: Any, place: Place) -> int:
    """How many of the leading keys of `place` exist in the data."""
    if place and isinstance(data, dict) and place[0] in data:
        return 1 + _depth(data[place[0]], place[1:])
    return 0


def _model_at(place: Place) -> type[BaseModel] | None:
    """The model that validates the mapping at `place`, if it is known."""
    keys = [key for key in place if isinstance(key, str)]
    if not keys:
        return Case
    if keys[-2:] == ["replies", "calls"]:
        return cases.ScriptedCall
    return _MODELS.get(keys[-1])


def _explain(kind: str, place: Place, message: str, value: Any) -> str:
    """Reword one of pydantic's errors for the author of a case."""
    name = ".".join(map(str, place))
    if kind == "extra_forbidden":
        message = f"there is no key `{name}`."
        if model := _model_at(place[:-1]):
            message += f" {suggest(place[-1], model.model_fields)}"
        return message.strip()
    if kind == "missing":
        return f"`{name}` is missing."
    message = message.removeprefix("Value error, ").rstrip(".")
    if kind == "string_type" and not isinstance(value, list):
        message = "it must be text, so put it in quotes"
    elif kind == "model_type":
        message = "it must be a mapping"
        if place[-1] in ("steps", "usd"):
            message += ", as in {max: 10}"
    if not message.endswith("?"):
        message += "."
    return f"{name}: {message}".removeprefix(": ")


def _yaml_entries(path: Path) -> Iterator[_Entry]:
    for document in yaml_file.read(path):
        _check_scalars(path, document.node)
        yield _Entry(document.data, document.line)


def _check_scalars(path: Path, node: yaml.Node) -> None:
    """Refuse values that YAML would silently misread: it takes the order 0017 for 15, and the time 12:30 for 750."""
    if isinstance(node, yaml.MappingNode):
        for _key, value in node.value:
            _check_scalars(path, value)
    elif not isinstance(node, yaml.ScalarNode):
        for item in node.value:
            _check_scalars(path, item)
    elif node.tag.endswith((":int", ":float")) and _SURPRISING_NUMBER.fullmatch(node.value):
        raise Mistake(f"{path}, line {node.start_mark.line + 1}: put {node.value} in quotes, or YAML changes it.")
    elif node.style is None and ":\xa0" in node.value:
        raise Mistake(f"{path}, line {node.start_mark.line + 1}: a colon is followed by a no-break space. Retype it.")


def _json_entries(path: Path) -> Iterator[_Entry]:
    """Read JSON values one after another, each on a line or on several, with or without brackets around them all."""
    text = yaml_file.read_text(path, MAX_JSON_BYTES)
    decoder = json.JSONDecoder(object_pairs_hook=_refuse_duplicate_keys)
    offset = 0
    line = 1
    bracketed = False
    while separators := _SEPARATORS.match(text, offset):
        line += separators[0].count("\n")
        offset = separators.end()
        if offset == len(text):
            break
        next_bracket = "]" if bracketed else "["
        if text[offset] == next_bracket:
            offset += 1
            bracketed = not bracketed
            continue
        try:
            data, end = decoder.raw_decode(text, offset)
        except json.JSONDecodeError as error:
            # A line that lacks its closing brace is noticed only at the start of the next.
            stopped = line + text[offset : error.pos].rstrip().count("\n")
            raise Mistake(f"{path}, line {stopped}: this is not JSON ({error.msg.removesuffix(' at')}).") from error
        except (ValueError, RecursionError) as error:
            raise Mistake(f"{path}, line {line}: {error}.") from error
        yield _on_line(data, line)
        line += text.count("\n", offset, end)
        offset = end
    if bracketed:
        raise Mistake(f"{path}, line {line}: the file ends before its closing `]`.")


def _on_line(data: Any, line: int) -> _Entry:
    return _Entry(data, lambda _: line)


def _refuse_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"`{key}` is given twice. Keep one")
        found[key] = value
    return found
