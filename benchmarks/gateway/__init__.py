"""Measures a gateway from outside: its latency, its conformance, and other clients that send a call again."""
