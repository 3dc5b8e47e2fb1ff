"""Sets up the client for an endpoint, and decides which of the environment's credentials it may be sent."""

import os
from typing import Any
from urllib.parse import urlsplit

import anthropic

from stead.core.errors import SteadError
from stead.model.endpoint import Endpoint
from stead.model.messages_api import MessagesModel
from stead.model.protocol import ModelClient

PLACEHOLDER_KEY = "no-key-was-given"
_KEY_HEADERS = ("authorization", "x-api-key", "api-key")
_OWN_HOSTS = {"anthropic": "api.anthropic.com", "openai": "api.openai.com"}


def connect(endpoint: Endpoint, **options: Any) -> ModelClient:
    """`options` go to the SDK's client. Raises `SteadError` when a key, a setting or an extra is missing."""
    if endpoint.secret or _is_foreign(endpoint):
        options.setdefault("api_key", PLACEHOLDER_KEY)
    if endpoint.api == "messages":
        return _messages(endpoint, options)
    return _openai(endpoint, options)


def _messages(endpoint: Endpoint, options: dict[str, Any]) -> ModelClient:
    if endpoint.base_url:  # The SDK adds /v1, which the other formats' addresses end with.
        options.setdefault("base_url", endpoint.base_url.rstrip("/").removesuffix("/v1"))
    if endpoint.secret or _is_foreign(endpoint):
        options["default_headers"] = _cancelled_headers(endpoint, anthropic.omit, options["api_key"])
    if "api_key" in options and "base_url" in options:  # A stand-in for a cloud speaks plain Messages.
        return MessagesModel("anthropic", endpoint=endpoint, **options)
    return MessagesModel(endpoint.provider, endpoint=endpoint, **options)


def _openai(endpoint: Endpoint, options: dict[str, Any]) -> ModelClient:
    if not options.get("api_key") and not os.environ.get("OPENAI_API_KEY"):
        raise SteadError("Set OPENAI_API_KEY, so that the worker can call the model.")

    import openai  # Slow to import, so only the workers that need it do.

    from stead.model.openai_api.client import ChatModel, ResponsesModel

    if endpoint.base_url:
        options.setdefault("base_url", endpoint.base_url)
    headers: dict[str, Any] = {}
    if endpoint.secret or _is_foreign(endpoint):  # The environment's organization goes with the environment's key.
        headers.update({"OpenAI-Organization": openai.omit, "OpenAI-Project": openai.omit})
        headers.update(_cancelled_headers(endpoint, openai.omit, options["api_key"]))
    if endpoint.api == "responses":
        return ResponsesModel(endpoint, default_headers=headers, **options)
    return ChatModel(endpoint, default_headers=headers, **options)


def _is_foreign(endpoint: Endpoint) -> bool:
    """Whether the endpoint is another's than the provider's whose client calls it."""
    if endpoint.base_url is None or endpoint.provider not in _OWN_HOSTS:
        return False
    address = urlsplit(endpoint.base_url)
    return (address.scheme, address.netloc.lower().removesuffix(":443")) != ("https", _OWN_HOSTS[endpoint.provider])


def _cancelled_headers(endpoint: Endpoint, omit: object, key: str) -> dict[str, Any]:
    """Cancel the headers that the SDK takes from the environment: all for another's host, or else those with a key."""
    lines = os.environ.get(f"{endpoint.provider.upper()}_CUSTOM_HEADERS", "").split("\n")
    names = [line.partition(":")[0].strip() for line in lines if ":" in line]
    headers = {name: omit for name in names if _is_foreign(endpoint) or name.lower() in _KEY_HEADERS}
    if any(name.lower() == "authorization" for name in headers):
        headers["Authorization"] = f"Bearer {key}"
    return headers
