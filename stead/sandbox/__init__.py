"""Runs commands in isolation. Exports `GVisor`, and what another kind of isolation needs."""

from stead.sandbox.gvisor import GVisor
from stead.sandbox.isolation import Command, Confinement, Isolation, Limits, NoSandbox

__all__ = ["Command", "Confinement", "GVisor", "Isolation", "Limits", "NoSandbox"]
