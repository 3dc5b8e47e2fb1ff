"""Settings for a command, with a running local stack filling in what the environment leaves out."""

import os

from stead.local.state import read_env
from stead.settings import Settings
from stead.telemetry import logs


def settings_with_stack(unless: str) -> Settings:
    """Load the settings, after filling gaps in the environment from the running local stack.

    Someone who names a server of their own in the variable `unless` is never given that stack's key or addresses.
    """
    local = read_env(Settings.load().home) or {}
    if os.environ.get(unless, "") in ("", local.get(unless)):
        for name, value in local.items():
            os.environ[name] = os.environ.get(name) or value
    return Settings.load()


def start_logging() -> None:
    logs.start(as_json=Settings.load().log_format == "json")
