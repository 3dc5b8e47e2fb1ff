"""How instructions that a function writes for each run fit into the prompt that all of an agent's runs share."""

PLACEHOLDER = "(The agent's instructions are written for each run.)"
"""The shared system prompt starts with this. So the agent has one version, whatever its function writes."""


def with_instructions(system: str, written: str) -> str:
    return written + system.removeprefix(PLACEHOLDER)
