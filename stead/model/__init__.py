"""Calls to the model, and what goes into them."""
