"""One step of a run: show the model what happened, ask it what to do, and record its answer."""

from stead.activities.step.call_model import call_model

__all__ = ["call_model"]
