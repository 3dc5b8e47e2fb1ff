"""The chaos agent's tools, with no agent."""

from chaos import agents
from stead import Gateway

gateway = Gateway(name=agents.agent.name, tools=agents.agent.tools)
