"""Asking a user to sign in to an MCP server: what is asked for, and the link that does it."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, StrictStr

from stead.core.text import digest

LINK_PATH = "/oauth/consent/{secret}"
CALLBACK_PATH = "/oauth/{issuer_hash}/callback"

_Text = Annotated[StrictStr, Field(min_length=1)]


class OAuthSettings(BaseModel):
    """The settings of `MCP(oauth={...})`. A server that lets clients register needs none."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    scopes: list[_Text] | None = None
    issuer: _Text | None = None
    client_id: _Text | None = None
    client_secret: _Text | None = Field(default=None, repr=False)
    client_metadata_url: _Text | None = None
    allow: list[_Text] = []
    confirm_url: _Text | None = None
    """A page of the app's, which says who is signed in to the app in the browser that came back from the provider."""


class SignIn(BaseModel):
    """All that the API needs to sign a user in to a server, so that it imports no agent."""

    server_url: str = Field(repr=False)
    settings: OAuthSettings
    base_url: str
    """Where the user's browser reaches Stead."""
    challenge: dict[str, str] | None = None
    """The parameters of the server's `WWW-Authenticate` header."""

    @property
    def host(self) -> str:
        return urlsplit(self.server_url).hostname or ""

    @property
    def lacks(self) -> set[str] | None:
        """The scopes that the server names, if it has found a token's scopes too few."""
        if self.challenge and self.challenge.get("error") == "insufficient_scope":
            return set(self.challenge.get("scope", "").split())
        return None


@dataclass
class ConsentRequest:
    """That one run needs its user's consent for one server."""

    id: str
    run_id: str
    server: str
    request: SignIn
    review_id: str | None = None
    link_hash: str | None = None


class Consent(BaseModel):
    """That a user has signed in to an MCP server. The tokens are never given out."""

    tenant: str
    user: str
    server: str = Field(description="The server's URL, without a query.")
    created_at: datetime


def server_id(url: str) -> str:
    """A hash, since a URL may hold a credential."""
    return digest(url)


def request_id(run_id: str, server: str) -> str:
    return f"consent_{digest(run_id, server)}"


def public_address(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
