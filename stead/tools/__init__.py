"""Declaring tools, and running their code."""
