"""Stead runs AI agents that take real actions."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stead.agent import Agent, Verify
    from stead.client import AsyncClient, Client
    from stead.core.ask import Ask
    from stead.core.budget import Budget, Price
    from stead.core.errors import APIError, SteadError, ToolError, TransientError
    from stead.core.loops import Loops
    from stead.core.records import Human
    from stead.files.file import File
    from stead.gateway.declaration import Gateway
    from stead.mcp.toolset import MCP
    from stead.memory.options import Memory
    from stead.model.options import Model
    from stead.tools.context import Context
    from stead.tools.results import Document, Happened, Image, NotHappened, Partial, Pending
    from stead.tools.tool import Tool, tool
    from stead.triggers.declarations import Inbound, Schedule
    from stead.triggers.handlers import Callback, InboundEvent, Submit
    from stead.worker.embedded import serve

__all__ = [
    "MCP",
    "APIError",
    "Agent",
    "Ask",
    "AsyncClient",
    "Budget",
    "Callback",
    "Client",
    "Context",
    "Document",
    "File",
    "Gateway",
    "Happened",
    "Human",
    "Image",
    "Inbound",
    "InboundEvent",
    "Loops",
    "Memory",
    "Model",
    "NotHappened",
    "Partial",
    "Pending",
    "Price",
    "Schedule",
    "SteadError",
    "Submit",
    "Tool",
    "ToolError",
    "TransientError",
    "Verify",
    "serve",
    "tool",
]

# Loaded on first use, so that the command line starts fast and the API never imports what runs agents.
_HOMES = {
    "agent": ("Agent", "Verify"),
    "client": ("AsyncClient", "Client"),
    "core.ask": ("Ask",),
    "core.budget": ("Budget", "Price"),
    "core.errors": ("APIError", "SteadError", "ToolError", "TransientError"),
    "core.records": ("Human",),
    "core.loops": ("Loops",),
    "files.file": ("File",),
    "gateway.declaration": ("Gateway",),
    "mcp.toolset": ("MCP",),
    "memory.options": ("Memory",),
    "model.options": ("Model",),
    "tools.context": ("Context",),
    "tools.results": ("Document", "Happened", "Image", "NotHappened", "Partial", "Pending"),
    "tools.tool": ("Tool", "tool"),
    "triggers.declarations": ("Inbound", "Schedule"),
    "triggers.handlers": ("Callback", "InboundEvent", "Submit"),
    "worker.embedded": ("serve",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"stead.{module}"), name)
        raise AttributeError(f"module 'stead' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
