"""Sets up the client for an endpoint."""

from typing import Any

from stead.model.endpoint import Endpoint
from stead.model.messages_api import MessagesModel
from stead.model.protocol import ModelClient


def connect(endpoint: Endpoint, **options: Any) -> ModelClient:
    """`options` go to the SDK's client. Raises `SteadError` when a key, a setting or an extra is missing."""
    return MessagesModel(endpoint.provider, **options)
