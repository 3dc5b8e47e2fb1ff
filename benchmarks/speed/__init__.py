"""Stead's speed, beside its peers and under load. See benchmarks/results/speed.md."""
