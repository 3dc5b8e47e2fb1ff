"""Finds the agents in a file or a module."""

import importlib
import importlib.util
import sys
import traceback
from pathlib import Path
from types import ModuleType

from pydantic import ValidationError

from stead.agent import Agent
from stead.core.errors import SteadError
from stead.core.schema import explain
from stead.core.text import describe
from stead.gateway.declaration import Gateway, as_agents


def load_agents(source: str) -> tuple[str, list[Agent]]:
    """The name of the module, which names the task queue, and every `Agent` and `Gateway` at its top level."""
    path = Path(source)
    if path.suffix.lower() in (".yaml", ".yml"):
        from stead.worker import yaml_agents

        return path.stem, _checked(source, yaml_agents.load(path))
    is_file = path.suffix == ".py" or "/" in source
    if is_file and not path.is_file():
        raise SteadError(f"There is no file {source}.")
    try:
        if is_file:
            name = path.stem
            module = import_file(path.resolve())
        else:
            name = source
            module = _import_module(source)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and not is_file and f"{source}.".startswith(f"{error.name}."):
            raise SteadError(f"There is no file or module {source}.") from error
        raise SteadError(locate(error, source)) from error

    agents = list(dict.fromkeys(value for value in vars(module).values() if isinstance(value, Agent | Gateway)))
    if not agents:
        raise SteadError(
            f"{source} defines no agent. Give an Agent(...) or a Gateway(...) a name at the top level of the module."
        )
    return name, _checked(source, agents)


def _checked(source: str, agents: list[Agent | Gateway]) -> list[Agent]:
    if not agents:
        raise SteadError(f"{source} defines no agent.")
    names = [agent.name for agent in agents]
    for name in names:
        if names.count(name) > 1:
            kinds = "agents or gateways" if any(isinstance(each, Gateway) for each in agents) else "agents"
            raise SteadError(f"{source} defines two {kinds} called {name}.")
    return as_agents(agents)


def _import_module(name: str) -> ModuleType:
    sys.path.insert(0, str(Path.cwd()))
    return importlib.import_module(name)


def import_file(path: Path) -> ModuleType:
    # A file called email.py must not take the place of the module that is already loaded.
    name = path.stem
    if name in sys.modules:
        name = f"stead_agents_{name}"
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise SteadError("it is not a Python file")
    sys.path.append(str(path.parent))
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def locate(error: BaseException, source: str) -> str:
    """The error on one line, with the deepest place in the user's own code."""
    if isinstance(error, SyntaxError):
        return f"{error.filename or source}, line {error.lineno}: {error.msg}"
    ours = str(Path(__file__).parents[1])
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith((ours + "/", "<", sys.prefix + "/lib", sys.base_prefix + "/lib"))
    ]
    where = source
    if frames:
        where = f"{frames[-1].filename}, line {frames[-1].lineno}"
    if isinstance(error, ValidationError):
        return f"{where}: {error.title}: {explain(error.errors())}"
    if isinstance(error, SteadError):
        return f"{where}: {error}"
    one_line = " ".join(describe(error).split())
    return f"{where}: {one_line}"
