"""Carries out writes: the intent is recorded before the call, and the outcome after it."""
