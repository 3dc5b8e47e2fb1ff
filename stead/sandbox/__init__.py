"""Runs commands in isolation. What is exported here is what another kind of isolation needs."""

from stead.sandbox.isolation import Command, Confinement, Isolation, Limits, NoSandbox

__all__ = ["Command", "Confinement", "Isolation", "Limits", "NoSandbox"]
