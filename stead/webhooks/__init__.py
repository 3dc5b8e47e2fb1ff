"""Tells other systems that a review opened or expired, or that a run ended."""
