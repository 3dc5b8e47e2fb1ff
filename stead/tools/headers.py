"""Configured HTTP headers that take a run's secrets."""

from collections.abc import Mapping

from stead.core.errors import ToolError
from stead.tools.credentials import PLACEHOLDER, in_headers


class Headers:
    """Configured headers, in which `{NAME}` stands for a secret of the run's tenant or user."""

    def __init__(self, templates: Mapping[str, str] | None) -> None:
        self._templates = templates or {}
        self.secrets = sorted({name for value in self._templates.values() for name in PLACEHOLDER.findall(value)})
        self.hidden = in_headers(self._templates)

    def filled(self, secrets: Mapping[str, str]) -> dict[str, str]:
        for name in self.secrets:
            if name not in secrets or not is_sendable(secrets[name].strip()):
                raise ToolError(f"The secret {name} is not set, or is not one line of ASCII.")
        return {
            header: PLACEHOLDER.sub(lambda found: secrets[found[1]].strip(), template)
            for header, template in self._templates.items()
        }


def is_sendable(value: str) -> bool:
    return value.isascii() and value.isprintable()
