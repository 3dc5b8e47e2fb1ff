"""Agents and gateways without code: one for each document of a YAML file."""

import inspect
import os
import re
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from stead import builtins, yaml_file
from stead.agent import Agent, Verify
from stead.core.ask import Ask
from stead.core.budget import Budget, Price
from stead.core.errors import DefinitionError
from stead.core.hints import suggest
from stead.core.loops import Loops
from stead.core.records import Human
from stead.gateway.declaration import Gateway
from stead.mcp.toolset import MCP
from stead.memory.options import Memory
from stead.model.options import Model
from stead.sandbox.gvisor import GVisor
from stead.tools.secrets import Mask
from stead.tools.toolset import Toolset, hide
from stead.worker import yaml_triggers
from stead.worker.yaml_scalars import typed, typed_settings
from stead.worker.yaml_variables import expand
from stead.yaml_file import Document, Mistake, Place

T = TypeVar("T")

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
_SECTIONS: dict[str, tuple[Any, str]] = {"verify": (Verify, "check"), "memory": (Memory, "embedder")}
"""Each one's class, and the setting of it that needs code."""
_NEEDS_CODE = ("input", "output", "lifespan", "on_goal", "on_answer", "agents")
_TEXTS = ("env", "headers", "oauth", "command")


def load(path: Path) -> list[Agent | Gateway]:
    documents = yaml_file.read(path)
    agents = [_masking(_build, document) for document in documents if not _is_gateway(document)]
    build_gateway = partial(_build_gateway, {agent.name: agent for agent in agents})
    return [*agents, *(_masking(build_gateway, document) for document in documents if _is_gateway(document))]


def _is_gateway(document: Document) -> bool:
    return isinstance(document.data, dict) and "gateway" in document.data


def _masking(build: Callable[[Document, list[str]], T], document: Document) -> T:
    """Build what a document declares. A mistake's message shows none of the secrets that were filled in."""
    secrets: list[str] = []
    try:
        return build(document, secrets)
    except Mistake as error:
        raise Mistake(Mask(secrets)(str(error))) from None


def _build(document: Document, secrets: list[str]) -> Agent:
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
            fields[key] = _toolsets(document, value or [], secrets)
        elif key == "triggers":
            fields[key] = yaml_triggers.load(document, value or [])
        elif key == "verify" or (key == "memory" and isinstance(value, dict)):
            fields[key] = _section(document, key, expand(document, [key], value, secrets))
        elif key in _MODELS and value is not None:
            fields[key] = _model(document, [key], expand(document, [key], value, []))
        elif key in ("model", "fallback"):
            fields[key] = _language_models(document, [key], expand(document, [key], value, []))
        else:
            fields[key] = expand(document, [key], value, [])
    for key in ("model", "instructions"):
        if key not in fields:
            raise document.mistake((), f"the agent needs `{key}`. For a gateway, write `gateway: NAME`.")
    try:
        return Agent(**typed_settings(document, [], fields, Agent))
    except DefinitionError as error:
        likely_setting = "tools" if "tool" in str(error) else "name"
        raise document.mistake(_setting_named_in(error) or [likely_setting], str(error)) from error


def _build_gateway(agents: Mapping[str, Agent], document: Document, secrets: list[str]) -> Gateway:
    known = ["gateway", *(name for name in inspect.signature(Gateway).parameters if name not in ("name", "lifespan"))]
    fields: dict[str, Any] = {}
    for key, value in document.data.items():
        if key == "name" or (key == "gateway" and not (isinstance(value, str) or type(value) in (int, float))):
            raise document.mistake([key], "write a gateway's name as `gateway: NAME`, and its settings beside that.")
        if key not in known:
            raise document.mistake([key], f"a gateway has no setting `{key}`. {suggest(key, known)}")
        if key == "tools":
            fields[key] = _toolsets(document, value or [], secrets)
        elif key == "agents":
            fields[key] = _offered_agents(document, value or [], agents)
        else:
            fields[key] = expand(document, [key], value, [])
    name = typed(document, ["gateway"], fields.pop("gateway"), str)
    try:
        return Gateway(name=name, **typed_settings(document, [], fields, Gateway))
    except DefinitionError as error:
        raise document.mistake(_setting_named_in(error) or ["gateway"], str(error)) from error


def _offered_agents(document: Document, names: Any, agents: Mapping[str, Agent]) -> list[Agent]:
    if not isinstance(names, list):
        raise document.mistake(["agents"], "`agents` is a list of the names of this file's agents.")
    for index, name in enumerate(names):
        if str(name) not in agents:
            raise document.mistake(["agents", index], f"this file has no agent `{name}`. {suggest(name, agents)}")
    return [agents[str(name)] for name in names]


def _language_models(document: Document, place: Place, value: Any) -> Any:
    """Read a model, or a list of them. Each is a name, or a mapping of the arguments of `Model`."""
    if isinstance(value, list):
        return [_language_models(document, [*place, index], item) for index, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    known = list(inspect.signature(Model).parameters)
    for name in value:
        if name not in known:
            raise document.mistake([*place, name], f"a model has no setting `{name}`. {suggest(name, known)}")
    if not value.keys() >= {"name", "api"}:
        raise document.mistake(place, 'a model needs `name`, and `api`: "messages", "responses" or "chat".')
    if "${" in str(document.as_written([*place, "secret"], None)):
        raise document.mistake([*place, "secret"], "`secret` is the name of the key, so write it without ${...}.")
    settings = typed_settings(document, place, value, Model)
    if settings.get("price") is not None:
        settings["price"] = _model(document, [*place, "price"], settings["price"])
    try:
        return Model(**settings)
    except DefinitionError as error:
        raise document.mistake([*place, *_setting_named_in(error)], str(error)) from error


def _model(document: Document, place: Place, value: Any) -> BaseModel:
    model = _MODELS[str(place[-1])]
    try:
        return model.model_validate(value)
    except ValidationError as error:
        first = error.errors()[0]
        at = [*place, *first["loc"]]
        problem = f"{'.'.join(map(str, at))}: {first['msg']}."
        if first["type"] == "extra_forbidden":
            problem += f" {suggest(at[-1], model.model_fields)}"
        raise document.mistake(at, problem) from error


def _section(document: Document, key: str, value: Any) -> Any:
    kind, needs_code = _SECTIONS[key]
    known = [name for name in inspect.signature(kind).parameters if name != needs_code]
    if not isinstance(value, dict):
        raise document.mistake([key], f"`{key}` takes a mapping of {', '.join(known)}.")
    for name in value:
        if name not in known:
            raise document.mistake([key, name], f"in YAML, `{key}` has no setting `{name}`. {suggest(name, known)}")
    models = {name: _model(document, [key, name], item) for name, item in value.items() if name in _MODELS}
    if "model" in value:
        models["model"] = _language_models(document, [key, "model"], value["model"])
    try:
        return kind(**typed_settings(document, [key], value | models, kind))
    except DefinitionError as error:
        raise document.mistake([key, *_setting_named_in(error)], str(error)) from error


def _toolsets(document: Document, entries: Any, secrets: list[str]) -> list[Toolset]:
    if not isinstance(entries, list):
        raise document.mistake(["tools"], "`tools` is a list. Start each entry with a dash, as in `- mcp:`.")
    toolsets: list[Toolset] = []
    for index, entry in enumerate(entries):
        toolset = _toolset(document, ["tools", index], entry, secrets)
        taken = {tool.name for earlier in toolsets for tool in earlier.tools}
        for tool in toolset.tools:
            if tool.name in taken:
                problem = f"an earlier entry also has {tool.name}. Give one of them a `prefix`."
                raise document.mistake(["tools", index], problem)
        toolsets.append(toolset)
    return toolsets


def _toolset(document: Document, place: Place, entry: Any, secrets: list[str]) -> Toolset:
    if isinstance(entry, str):
        entry = {entry: None}
    if not isinstance(entry, dict) or len(entry) != 1:
        raise document.mistake(place, "a tool entry has one key, such as `mcp:`. Indent its settings below that.")
    ((kind, settings),) = entry.items()
    if kind not in _TOOLSETS:
        raise document.mistake(place, f"there is no kind of tool `{kind}`. {suggest(kind, _TOOLSETS)}")
    place = [*place, kind]
    settings = settings or {}
    earlier_secrets = len(secrets)
    if not isinstance(settings, dict):
        raise document.mistake(place, f"`{kind}` takes a mapping of settings.")
    written = {key: document.as_written([*place, key], settings[key]) for key in _TEXTS if settings.get(key)}
    settings = expand(document, place, settings | written, secrets)
    if kind == "mcp":
        _check_mcp_keys(document, place, settings)
        if settings.get("sandbox") == "gvisor":
            settings["sandbox"] = GVisor()
    if kind == "sandbox" and "isolation" in settings:
        settings["isolation"] = _isolation(document, [*place, "isolation"], settings["isolation"])
    settings = typed_settings(document, place, settings, _TOOLSETS[kind])
    if isinstance(settings.get("options"), dict):
        for name, options in settings["options"].items():
            if isinstance(options, dict) and isinstance(options.get("approval"), dict):
                options["approval"] = _ask(document, [*place, "options", name, "approval"], options["approval"])
    try:
        toolset: Toolset = _TOOLSETS[kind](**_with_absolute_paths(document.path.parent, settings))
    except (DefinitionError, TypeError) as error:
        raise document.mistake([*place, *_setting_named_in(error)], str(error)) from error
    own_secrets = secrets[earlier_secrets:]
    hide(toolset, own_secrets)
    for tool in toolset.tools:  # A description quotes settings such as `allow`.
        tool.description = Mask(own_secrets)(tool.description)
    return toolset


def _isolation(document: Document, place: Place, name: Any) -> GVisor | None:
    if name == "gvisor":
        return GVisor()
    if name in ("bubblewrap", None):
        return None
    raise document.mistake(place, "`isolation` is `gvisor`, or `bubblewrap`, which is the default.")


def _ask(document: Document, place: Place, value: dict[str, Any]) -> Ask:
    known = list(inspect.signature(Ask).parameters)
    for name in value:
        if name not in known:
            raise document.mistake([*place, name], f"`approval` has no setting `{name}`. {suggest(name, known)}")
    try:
        return Ask(**typed_settings(document, place, value, Ask))
    except DefinitionError as error:
        raise document.mistake([*place, *_setting_named_in(error)], str(error)) from error


def _check_mcp_keys(document: Document, place: Place, settings: dict[str, Any]) -> None:
    known = list(inspect.signature(MCP).parameters)
    for key in settings:
        if key not in known:
            fix = "Put them in the `command` list, after the program." if key == "args" else suggest(key, known)
            raise document.mistake([*place, key], f"`mcp` has no setting `{key}`. {fix}")


def _with_absolute_paths(folder: Path, settings: dict[str, Any]) -> dict[str, Any]:
    """Make the paths in a toolset's settings absolute. They start at the file, wherever the worker is started."""

    def anchored(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: anchored(item) for key, item in value.items()}
        if isinstance(value, list):
            return [anchored(item) for item in value]
        if isinstance(value, str):
            return str((folder / os.path.expanduser(value)).absolute())
        return value

    settings = dict(settings)
    if isinstance(command := settings.get("command"), list):
        settings["command"] = [anchored(part) if str(part).startswith(("./", "../")) else part for part in command]
    for key in ("folder", "mounts"):
        if key in settings:
            settings[key] = anchored(settings[key])
    return settings


def _setting_named_in(error: Exception) -> list[str]:
    """Find the first setting that an error names in backticks, as a place of one part or none."""
    return re.findall(r"`(\w+)`", str(error))[:1]
