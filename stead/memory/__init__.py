"""Long-term memory: what is kept after a run, and how it is found again."""
