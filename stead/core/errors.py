"""Stead's errors."""


class SteadError(Exception):
    """A problem whose message alone tells a person the cause and the next step."""


class DefinitionError(SteadError):
    """A tool or an agent is declared in a way that cannot work."""


class ToolError(Exception):
    """Raised by a tool: this attempt did nothing, and the model reads the message."""


class TransientError(Exception):
    """Raised by a tool: this attempt did nothing, and another may succeed."""
