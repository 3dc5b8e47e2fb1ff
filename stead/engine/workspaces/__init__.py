"""Keeps each conversation's workspace on disk in step with the record."""
