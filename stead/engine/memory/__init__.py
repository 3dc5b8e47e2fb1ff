"""Long-term memory on the worker: its tools, recall, consolidation, and the work in the background."""
