"""Sends each request to the client for its endpoint."""

from collections.abc import Callable
from dataclasses import replace

import httpx2

from stead.core.errors import SteadError
from stead.model.connecting import connect
from stead.model.endpoint import Endpoint
from stead.model.protocol import ModelClient, ModelFailure, ModelRequest, Reply


class Router:
    def __init__(self, connect: Callable[[Endpoint], ModelClient] = connect) -> None:
        self._connect = connect
        self._clients: dict[Endpoint, ModelClient] = {}

    def client(self, endpoint: Endpoint) -> ModelClient:
        """The endpoint's client, set up on first use. Raises `SteadError` when something is missing for it."""
        if endpoint not in self._clients:
            self._clients[endpoint] = self._connect(endpoint)
        return self._clients[endpoint]

    async def call(self, request: ModelRequest) -> Reply:
        endpoint = request.prompt.endpoint
        if endpoint.secret and not request.api_key:
            where = "for this run's user or tenant, or in the worker's environment"
            raise ModelFailure(f"The model's secret {endpoint.secret} is not set {where}.", "access")
        try:
            client = self.client(endpoint)
        except SteadError as error:  # The run froze an endpoint that no agent of this deploy uses.
            raise ModelFailure(str(error), "access") from error
        return await client.call(request)

    async def close(self) -> None:
        for client in self._clients.values():
            await client.close()


class FakeRouter(Router):
    """Sends every model's requests to a `FakeModel`, each in its model's own format. No real key is needed or sent."""

    def __init__(self, url: str, http: httpx2.AsyncClient) -> None:
        super().__init__(self._connect_to_fake)
        self._url = url
        self._http = http

    def _connect_to_fake(self, endpoint: Endpoint) -> ModelClient:
        url = f"{self._url}/v1"
        if endpoint.api == "messages":
            url = self._url
            endpoint = endpoint.model_copy(update={"provider": "anthropic"})  # The clouds have routes of their own.
        return connect(endpoint, api_key="test", base_url=url, http_client=self._http)

    async def call(self, request: ModelRequest) -> Reply:
        return await super().call(replace(request, api_key="test"))
