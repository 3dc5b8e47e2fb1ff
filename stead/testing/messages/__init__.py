"""Anthropic's Messages API, as the fake model serves it."""
