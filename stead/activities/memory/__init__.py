"""Long-term memory on the worker: recall, consolidation, and the work in the background."""
