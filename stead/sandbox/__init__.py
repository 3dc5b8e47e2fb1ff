"""Runs commands in isolation, and handles the folders that they work in."""

from stead.sandbox.bubblewrap import Bubblewrap
from stead.sandbox.isolation import WORKSPACE, Command, Confinement, Isolation, Limits, NoSandbox, installation

__all__ = ["WORKSPACE", "Bubblewrap", "Command", "Confinement", "Isolation", "Limits", "NoSandbox", "installation"]
