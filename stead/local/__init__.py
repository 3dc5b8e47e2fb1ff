"""Temporal and Postgres on this machine, and the stack that `stead up` runs on them."""
