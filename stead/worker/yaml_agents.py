"""Agents without code: one for each document of a YAML file."""

import inspect
import os
import re
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from stead import builtins, yaml_file
from stead.agent import Agent, Verify
from stead.core.budget import Budget, Price
from stead.core.errors import DefinitionError
from stead.core.loops import Loops
from stead.core.records import Human
from stead.mcp.toolset import MCP
from stead.memory.options import Memory
from stead.tools.toolset import Toolset
from stead.yaml_file import Document, Place, suggest

_TOOLSETS: dict[str, Any] = {
    "mcp": MCP,
    "sandbox": builtins.Sandbox,
    "fetch": builtins.Fetch,
    "http": builtins.HTTP,
    "sql": builtins.SQL,
    "documents": builtins.Documents,
    "web_search": builtins.WebSearch,
}
_MODELS: dict[str, type[BaseModel]] = {"budget": Budget, "price": Price, "loops": Loops, "human": Human}
_NEEDS_CODE = ("input", "output", "lifespan", "on_goal", "on_answer", "agents")
_SHOWN_TO_THE_MODEL = ("instructions", "scope", "about", "description")
_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}")


def load(path: Path) -> list[Agent]:
    return [_agent(document) for document in yaml_file.read(path)]


def _agent(document: Document) -> Agent:
    if not isinstance(document.data, dict):
        raise document.mistake((), "an agent is a mapping with `name`, `model` and `instructions`.")
    known = [name for name in inspect.signature(Agent).parameters if name not in _NEEDS_CODE]
    fields: dict[str, Any] = {"name": document.path.stem}
    for key, value in document.data.items():
        if key in _NEEDS_CODE:
            raise document.mistake([key], f"`{key}` needs an agent written in Python.")
        if key not in known:
            raise document.mistake([key], f"there is no setting `{key}`. {suggest(key, known)}")
        if key == "tools":
            fields[key] = _toolsets(document, value or [])
        elif key == "verify":
            fields[key] = _verify(document, value)
        elif key == "memory" and isinstance(value, dict):
            fields[key] = _memory(document, value)
        elif key in _MODELS and value is not None:
            fields[key] = _model(document, key, _expand(document, [key], value, []))
        else:
            fields[key] = _expand(document, [key], value, [])
    for key in ("model", "instructions"):
        if key not in fields:
            raise document.mistake((), f"the agent needs `{key}`.")
    try:
        return Agent(**fields)
    except DefinitionError as error:
        raise document.mistake(_named(error) or ["tools" if "tool" in str(error) else "name"], str(error)) from error


def _model(document: Document, key: str, value: Any) -> BaseModel:
    try:
        return _MODELS[key].model_validate(value)
    except ValidationError as error:
        first = error.errors()[0]
        place = [key, *first["loc"]]
        fix = f". {suggest(place[-1], _MODELS[key].model_fields)}" if first["type"] == "extra_forbidden" else "."
        raise document.mistake(place, f"{'.'.join(map(str, place))}: {first['msg']}{fix}") from error


def _verify(document: Document, value: Any) -> Verify:
    if not isinstance(value, dict) or not set(value) <= {"rubric", "model", "retries"}:
        raise document.mistake(["verify"], "`verify` takes `rubric`, and optionally `model` and `retries`.")
    try:
        return Verify(**value)
    except DefinitionError as error:
        raise document.mistake(["verify"], str(error)) from error


def _memory(document: Document, value: dict[Any, Any]) -> Memory:
    known = [name for name in inspect.signature(Memory).parameters if name != "embedder"]
    for key in (key for key in value if key not in known):
        raise document.mistake(["memory", key], f"in YAML, `memory` has no setting `{key}`. {suggest(key, known)}")
    try:
        return Memory(**value)
    except DefinitionError as error:
        raise document.mistake(["memory", *_named(error)], str(error)) from error


def _toolsets(document: Document, entries: Any) -> list[Toolset]:
    if not isinstance(entries, list):
        raise document.mistake(["tools"], "`tools` is a list. Start each entry with a dash, as in `- mcp:`.")
    return [_toolset(document, ["tools", index], entry) for index, entry in enumerate(entries)]


def _toolset(document: Document, place: Place, entry: Any) -> Toolset:
    entry = {entry: None} if isinstance(entry, str) else entry
    if not isinstance(entry, dict) or len(entry) != 1:
        raise document.mistake(place, "a tool entry has one key, such as `mcp:`. Indent its settings below that.")
    ((kind, settings),) = entry.items()
    if kind not in _TOOLSETS:
        raise document.mistake(place, f"there is no kind of tool `{kind}`. {suggest(kind, _TOOLSETS)}")
    place, secrets = [*place, kind], list[str]()
    settings = _expand(document, place, settings or {}, secrets)
    if not isinstance(settings, dict):
        raise document.mistake(place, f"`{kind}` takes a mapping of settings.")
    if kind == "mcp":
        known = list(inspect.signature(MCP).parameters)
        for key in (key for key in settings if key not in known):
            raise document.mistake([*place, key], f"`mcp` has no setting `{key}`. {suggest(key, known)}")
    try:
        toolset: Toolset = _TOOLSETS[kind](**_from_the_file(document.path.parent, settings))
    except (DefinitionError, TypeError) as error:
        raise document.mistake([*place, *_named(error)], str(error)) from error
    toolset.hidden = [*toolset.hidden, *secrets]
    return toolset


def _from_the_file(folder: Path, settings: dict[str, Any]) -> dict[str, Any]:
    """Relative paths start at the file, wherever the worker is started."""

    def anchored(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: anchored(item) for key, item in value.items()}
        if isinstance(value, list):
            return [anchored(item) for item in value]
        return str((folder / os.path.expanduser(value)).absolute()) if isinstance(value, str) else value

    return {key: anchored(value) if key in ("folder", "mounts") else value for key, value in settings.items()}


def _expand(document: Document, place: Place, value: Any, secrets: list[str]) -> Any:
    """Fill in `${VAR}`, and note each value as a secret. Never in text that goes into the prompt."""
    if isinstance(value, dict):
        return {key: _expand(document, [*place, key], item, secrets) for key, item in value.items()}
    if isinstance(value, list):
        return [_expand(document, [*place, index], item, secrets) for index, item in enumerate(value)]
    if not isinstance(value, str) or place[-1] in _SHOWN_TO_THE_MODEL:
        return value

    def filled(found: re.Match[str]) -> str:
        escaped, name, default = found.groups()
        if escaped:
            return found[0][1:]
        if not (given := os.environ.get(name)):
            if default is None:
                raise document.mistake(place, f"the environment variable {name} is not set. Export it for the worker.")
            return default
        if not (given.startswith("/") and os.path.exists(given)):
            secrets.append(given)
        return given

    return _VARIABLE.sub(filled, value)


def _named(error: Exception) -> list[str]:
    return re.findall(r"`(\w+)`", str(error))[:1]
