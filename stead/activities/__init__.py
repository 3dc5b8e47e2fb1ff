"""Temporal activities. Each is idempotent on its run and position, and writes its result before it returns."""
