"""The tools that Stead itself offers the model. Each is offered only to an agent that has the feature."""

from stead.activities.controls import children, memory, people, plans, results
from stead.activities.controls.control import Control, Use
from stead.agent import Agent

__all__ = ["Control", "Use", "offered"]


def offered(agent: Agent) -> dict[str, Control]:
    every = [
        (agent.ask_user, people.ASK_USER),
        (agent.escalate, people.ESCALATE),
        (agent.scope, people.DECLINE),
        (agent.tools or agent.agents, results.UPDATE_NOTES),
        (agent.tools or agent.agents, results.READ_RESULT),
        (agent.strategy == "plan", plans.PROPOSE_PLAN),
        (agent.agents, children.delegate(agent)),
        (agent.memory, memory.REMEMBER),
        (agent.memory, memory.RECALL),
    ]
    return {control.name: control for wanted, control in every if wanted}
