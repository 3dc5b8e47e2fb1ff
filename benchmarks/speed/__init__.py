"""Stead's speed, beside its peers and under load. See benchmarks/results/speed.md."""

PARTS = {
    "race": "1,10",
    "floor": "1,25",
    "quick_reads": "1",
    "round_trips": "5",
    "actions": "1,0",
    "long_run": "40,5",
    "crowd": "4,1",
    "waiting": "40,5,1",
    "pending": "4,1",
    "listing": "2000",
    "fairness": "10",
    "scale_out": "4",
    "startup": "1",
}
"""Each part, with the tiny sizes at which `make bench-check` runs it."""
