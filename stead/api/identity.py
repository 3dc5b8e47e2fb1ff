"""Who sent a request: the holder of an API key, of the sign-on provider's token, or of a console session."""

import hmac
import math
import time

from starlette.requests import Request

from stead.api.backend import Backend
from stead.api.end_users import tokens
from stead.core.errors import Forbidden, Refused, Unauthenticated
from stead.core.policy import Caller
from stead.identity.sign_on import SignOn
from stead.store import keys, limits, people, request_counts, sessions
from stead.store.database import Connection
from stead.store.people import Person
from stead.store.sessions import Session
from stead.store.tokens import PREFIX as TOKEN_PREFIX

OPERATOR = Caller("operator", "operator", "default", ("submit", "review", "admin"), operator=True)

_NO_KEY = "Send an API key, as `Authorization: Bearer KEY`."
_ENDED = "This session has ended. Sign in again."


async def authenticate(backend: Backend, request: Request) -> Caller:
    if (token := credential(request, "bearer")) and token.startswith(TOKEN_PREFIX):
        return await tokens.authenticate(backend, request, token)
    if "authorization" in request.headers or "cookie" not in request.headers:
        return await by_key(backend, request)
    return await by_cookie(backend, request, csrf=request.method not in ("GET", "HEAD"))


def credential(request: Request, scheme: str) -> str | None:
    """Return the value of the Authorization header, if it has this scheme."""
    given, _, value = request.headers.get("authorization", "").partition(" ")
    if given.lower() != scheme:
        return None
    return value.strip() or None


async def by_key(backend: Backend, request: Request) -> Caller:
    if (key := credential(request, "bearer")) is None:
        raise Unauthenticated(_NO_KEY)
    operator = backend.settings.api_key
    if operator and hmac.compare_digest(keys.key_hash(key), keys.key_hash(operator)):
        return OPERATOR
    if backend.sign_on and key.count(".") == 2:
        return await _by_provider_token(backend, backend.sign_on, request, key)
    async with backend.db.connection() as connection:
        caller = await keys.authenticate(connection, key)
    if caller is None:
        raise Unauthenticated("This API key is not known, was revoked or has expired.")
    return caller


async def _by_provider_token(backend: Backend, sign_on: SignOn, request: Request, token: str) -> Caller:
    claims = await sign_on.provider.verify(token)
    request.state.token_expires = claims["exp"]
    async with backend.db.connection() as connection:
        person = await sign_on.admit(connection, claims)
        if not await people.accepts_token(connection, person.id, claims["iat"]):
            raise Unauthenticated("This token is older than the time when its holder was disabled. Sign in again.")
        return await person_as_caller(connection, person)


async def person_as_caller(connection: Connection, person: Person) -> Caller:
    """Counts the request, and refuses one past the tenant's rate limit."""
    if (caller := person.caller()) is None:
        raise Unauthenticated(_ENDED)
    allowed = await limits.get(connection, person.tenant)
    await request_counts.count(connection, "person", person.id, allowed.requests_per_minute)
    return caller


async def by_cookie(backend: Backend, request: Request, *, csrf: bool) -> Caller:
    async with backend.db.connection() as connection:
        return await caller_of(backend, connection, await session_of(backend, connection, request, csrf=csrf))


async def session_of(backend: Backend, connection: Connection, request: Request, *, csrf: bool) -> Session:
    """Return the session of the request's cookie, and with `csrf` check the request's CSRF token.

    That token is given out only once, at sign-in, so the cookie alone can never change anything.
    """
    token = request.cookies.get(await cookie_name(connection, request))
    if not token:
        raise Unauthenticated(_NO_KEY)
    require_same_origin(request)
    session = await sessions.find(connection, token, backend.settings.api_key or "")
    if session is None:
        raise Unauthenticated(_ENDED)
    if csrf and not session.issued(request.headers.get("x-csrf-token", "")):
        raise Forbidden("This request lacks the session's X-CSRF-Token. Reload the console.")
    return session


async def caller_of(backend: Backend, connection: Connection, session: Session) -> Caller:
    """Return whose session it is. The key or the person is read each time, so revoking takes effect at once."""
    if session.person_id:
        person = await people.get(connection, session.person_id)
        if backend.sign_on is None or backend.sign_on.issuer != person.issuer:
            raise Unauthenticated(_ENDED)
        return await person_as_caller(connection, person)
    if not session.key_id:
        return OPERATOR
    caller = await keys.authenticate_id(connection, session.key_id)
    if caller is None:
        raise Unauthenticated(_ENDED)
    return caller


async def is_still_valid(backend: Backend, connection: Connection, request: Request) -> bool:
    """Whether the credentials of a long request are still valid. This counts against no rate limit."""
    if tokens.token_of(request):
        return await tokens.is_still_valid(backend, connection, request)
    if "authorization" not in request.headers:
        try:
            await session_of(backend, connection, request, csrf=False)
        except Refused:
            return False
    caller: Caller = request.state.caller
    if caller.kind == "person":
        expired = getattr(request.state, "token_expires", math.inf) <= time.time()
        return not expired and await people.caller(connection, caller.key_id) == caller
    return not await keys.is_revoked(connection, caller.key_id)


async def require_still_valid(backend: Backend, request: Request) -> None:
    """Refuse a request whose credentials have ended while it waited."""
    async with backend.db.connection() as connection:
        if not await is_still_valid(backend, connection, request):
            raise Unauthenticated("This key, token or session ended while the request waited.")


async def cookie_name(connection: Connection, request: Request) -> str:
    state = request.app.state
    if not hasattr(state, "cookie_name"):
        state.cookie_name = await sessions.cookie_name(connection)
    return str(state.cookie_name)


def require_same_origin(request: Request) -> None:
    """Refuse a request that a page from another origin sent.

    SameSite lets other ports and sibling hosts through. Over plain HTTP, browsers send only Origin.
    """
    if site := request.headers.get("sec-fetch-site"):
        same = site in ("same-origin", "none")
    elif origin := request.headers.get("origin"):
        same = origin.partition("://")[2] in (request.headers.get("host"), request.headers.get("x-forwarded-host"))
    else:
        same = True
    if not same:
        raise Forbidden("A session works only from the console's own pages.")


def is_https(request: Request) -> bool:
    """Whether the browser used HTTPS. Behind a proxy that ends TLS, its Origin header still shows that."""
    forwarded = request.headers.get("x-forwarded-proto", "").partition(",")[0].strip()
    return "https" in (request.scope["scheme"], forwarded, request.headers.get("origin", "").partition(":")[0])
