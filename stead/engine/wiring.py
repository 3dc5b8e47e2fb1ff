"""Gives the engine its runtime tools. A new one is a line here."""

from typing import cast

from stead.engine.memory.tools import Recall, Remember
from stead.engine.plans.propose_plan import ProposePlan
from stead.engine.runtime_tool import RuntimeTools
from stead.engine.runtime_tools.finding import FindTools
from stead.engine.runtime_tools.people import AskUser, Decline, Escalate
from stead.engine.runtime_tools.results import ReadResult, UpdateNotes
from stead.engine.runtime_tools.sleeping import Sleep
from stead.engine.services import Services
from stead.engine.subagents.delegate import Delegate


def add_runtime_tools(services: Services) -> None:
    _add(services.runtime_tools, services)


def runtime_tools_to_show() -> RuntimeTools:
    """The runtime tools outside a worker. They can be put in a prompt, which needs no services, and cannot be run."""
    tools = RuntimeTools()
    _add(tools, cast(Services, None))
    return tools


def _add(tools: RuntimeTools, services: Services) -> None:
    # The order is that of the prompt. Changing it changes every agent's version, and loses its cache.
    tools.add(
        AskUser(services),
        Escalate(),
        Decline(),
        UpdateNotes(),
        ReadResult(services),
        ProposePlan(services),
        Delegate(services),
        Remember(services),
        Recall(services),
        FindTools(services),
        Sleep(services),
    )
