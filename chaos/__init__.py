"""The chaos harness: real processes, random faults, and an outside service as the judge. See docs/guarantees.md."""
