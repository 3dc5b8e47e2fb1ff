"""The official MCP conformance suite, against how Stead signs a user in. See benchmarks/results/mcp-client.md."""
