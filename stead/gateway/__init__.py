"""Gateways: declaring one, what it lists, and what its caller is told. `api/gateway/` serves them over MCP."""
