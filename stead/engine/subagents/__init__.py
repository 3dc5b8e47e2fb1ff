"""Sub-agents: a run delegates a goal to a run of another agent."""
