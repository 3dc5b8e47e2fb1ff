"""Tools for testing agents without a model provider."""

from stead.testing.context import make_context
from stead.testing.model import FakeModel
from stead.testing.request import Request
from stead.testing.turns import Call, Fault, Reply

__all__ = ["Call", "FakeModel", "Fault", "Reply", "Request", "make_context"]
