"""Where a model is served, and in which wire format."""

from typing import Literal
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict

Api = Literal["messages", "responses", "chat"]
Provider = Literal["anthropic", "bedrock", "vertex", "openai"]


class Endpoint(BaseModel):
    model_config = ConfigDict(frozen=True)

    api: Api
    provider: Provider
    """Whose client calls it. Without a `base_url`, that client finds the server and its key in the environment."""
    base_url: str | None = None
    secret: str | None = None
    """The name of the secret that holds its key."""

    @staticmethod
    def of(provider: Provider) -> "Endpoint":
        """The provider's own service."""
        return Endpoint(api="responses" if provider == "openai" else "messages", provider=provider)

    @property
    def label(self) -> str:
        """Who serves it, for the trace."""
        return self.host or self.provider

    @property
    def host(self) -> str | None:
        return urlsplit(self.base_url).hostname if self.base_url else None
