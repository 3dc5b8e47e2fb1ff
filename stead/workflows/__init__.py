"""Deterministic code. Start with `agent_run`. Before changing any of it, read docs/development.md."""
