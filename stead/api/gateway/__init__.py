"""Serves each gateway over MCP, at /mcp/NAME."""
