"""Loads agents, wires the activities and workflows, and runs them."""
