"""Stead's speed, beside its peers and under load. See docs/performance.md."""
