"""The chaos harness: real processes, random faults, and an outside service as the judge.

See benchmarks/results/chaos.md.
"""
