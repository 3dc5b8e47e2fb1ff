"""One tool call: its gate, its review, its attempts and its result."""
