"""Proves that a request comes from a conversation's user."""

from starlette.requests import Request

from stead.api.backend import Backend
from stead.core.errors import Unauthenticated
from stead.core.policy import Caller
from stead.store import tokens
from stead.store.database import Connection
from stead.store.tokens import Token


async def authenticate(backend: Backend, request: Request, secret: str) -> Caller:
    """Count the request, and note its token. The caller has no role, so no route for keys would serve it."""
    async with backend.db.connection() as connection:
        token = await tokens.find(connection, secret, backend.settings.api_key or "")
        if token is None:
            raise Unauthenticated("This token has expired, or is not known. Get a new one.")
        await tokens.count_request(connection, token)
    request.state.token = token
    request.state.token_secret = secret
    return Caller(token.id, token.user or "the user", token.tenant, roles=(), kind="token")


def token_of(request: Request) -> Token | None:
    """The token that a request was authenticated with, if that is how it was."""
    return getattr(request.state, "token", None)


async def is_still_valid(backend: Backend, connection: Connection, request: Request) -> bool:
    """For a long request. This counts against no rate limit."""
    return await tokens.find(connection, request.state.token_secret, backend.settings.api_key or "") is not None
