"""Signing in to the console, and out."""

import secrets
from datetime import datetime

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field
from starlette.datastructures import QueryParams

from stead.api import identity
from stead.api.backend import Back, Backend, Who
from stead.api.routing import Route
from stead.core.errors import Forbidden, NotFound, Unauthenticated
from stead.core.policy import Caller
from stead.identity.sign_on import SignOn
from stead.store import sessions

router = APIRouter(tags=["console"], route_class=Route)

_SESSION = "/console/session"
_SIGN_ON = "/console/sign-on"
_SIGN_ON_SECONDS = 900


class SignInLink(BaseModel):
    path: str = Field(description="To follow the API's address. The token is in the fragment, which no log sees.")
    expires_at: datetime


class SignedIn(BaseModel):
    caller: Caller
    csrf: str | None = None


class SignOnOffer(BaseModel):
    offered: bool


class SignOnStart(BaseModel):
    url: str


@router.post("/v1/sign-in-links", status_code=201)
async def create_sign_in_link(request: Request, back: Back, who: Who) -> SignInLink:
    """A link that signs one browser in to the console as this key. It works once, within 15 minutes."""
    if identity.credential(request, "bearer") is None or who.kind != "key":
        raise Forbidden("Only an API key makes sign-in links. A session or a token cannot prolong itself.")
    async with back.db.connection() as connection:
        token, expires_at = await sessions.start(connection, "link", _key_id(who), back.settings.api_key or "")
    return SignInLink(path=f"/#/sign-in/{token}", expires_at=expires_at)


@router.get(_SIGN_ON, include_in_schema=False)
async def get_sign_on(response: Response, back: Back) -> SignOnOffer:
    response.headers["Cache-Control"] = "no-store"
    return SignOnOffer(offered=back.sign_on is not None)


@router.post(_SIGN_ON, include_in_schema=False)
async def start_sign_on(request: Request, response: Response, back: Back) -> SignOnStart:
    """The provider sends the browser back to the console's page, which hands its answer to `sign_in`."""
    identity.require_same_origin(request)
    sign_on = _sign_on(back)
    secret = secrets.token_urlsafe(32)
    claims = [rule.claim for rule in sign_on.rules.rules]
    url = await sign_on.provider.authorization_url(secret, _console_url(back, request), claims)
    _set_cookie(request, response, await _sign_on_cookie(back, request), secret, _SIGN_ON_SECONDS)
    return SignOnStart(url=url)


@router.post(_SESSION, status_code=201, include_in_schema=False)
async def sign_in(request: Request, response: Response, back: Back) -> SignedIn:
    """Takes `Authorization: Bearer KEY`, `Link TOKEN` or `Provider QUERY`: no other site can have that header sent."""
    identity.require_same_origin(request)
    operator_key = back.settings.api_key or ""
    csrf = secrets.token_urlsafe(32)
    if answer := identity.credential(request, "provider"):
        caller = await _by_provider(back, request, answer)
        _set_cookie(request, response, await _sign_on_cookie(back, request), "", 0)
    elif link := identity.credential(request, "link"):
        async with back.db.transaction() as connection:
            taken = await sessions.take(connection, "link", link, operator_key)
            if taken is None:
                raise Unauthenticated("This sign-in link has been used, or has expired.")
            caller = await identity.caller_of(back, connection, taken)
    else:
        caller = await identity.by_key(back, request)
        if caller.kind != "key":
            raise Forbidden("A token starts no session, which would outlive it. Use single sign-on or an API key.")
    async with back.db.connection() as connection:
        name = await identity.cookie_name(connection, request)
        if earlier := request.cookies.get(name):
            await sessions.end(connection, earlier, operator_key)
        if caller.kind == "person":
            token = await sessions.start_for_person(connection, caller.key_id, csrf)
        else:
            token, _ = await sessions.start(connection, "session", _key_id(caller), operator_key, csrf)
    _set_cookie(request, response, name, token, int(sessions.LIFETIMES["session"].total_seconds()))
    return SignedIn(caller=caller, csrf=csrf)


@router.get(_SESSION, include_in_schema=False)
async def get_session(request: Request, response: Response, back: Back) -> SignedIn:
    response.headers["Cache-Control"] = "no-store"
    return SignedIn(caller=await identity.by_cookie(back, request, csrf=True))


@router.delete(_SESSION, status_code=204, include_in_schema=False)
async def sign_out(request: Request, response: Response, back: Back) -> None:
    """End the session. This is not counted as a request of the key's, so a rate limit keeps nobody signed in."""
    async with back.db.connection() as connection:
        await identity.session_of(back, connection, request, csrf=True)
        name = await identity.cookie_name(connection, request)
        await sessions.end(connection, request.cookies[name], back.settings.api_key or "")
    _set_cookie(request, response, name, "", 0)


def _sign_on(back: Backend) -> SignOn:
    if back.sign_on is None:
        raise NotFound("Single sign-on is not set up. The operator sets STEAD_OIDC_ISSUER for that.")
    return back.sign_on


async def _by_provider(back: Backend, request: Request, answer: str) -> Caller:
    sign_on = _sign_on(back)
    secret = request.cookies.get(await _sign_on_cookie(back, request), "")
    claims = await sign_on.provider.redeem(secret, _console_url(back, request), QueryParams(answer))
    async with back.db.connection() as connection:
        return await identity.person_as_caller(connection, await sign_on.admit(connection, claims))


async def _sign_on_cookie(back: Backend, request: Request) -> str:
    async with back.db.connection() as connection:
        return f"{await identity.cookie_name(connection, request)}_sign_on"


def _console_url(back: Backend, request: Request) -> str:
    """The redirect URI, which the provider must have on its list."""
    scheme = "https" if identity.is_https(request) else "http"
    base = back.settings.public_url or f"{scheme}://{request.url.netloc}"
    return f"{base.rstrip('/')}/"


def _key_id(caller: Caller) -> str | None:
    return None if caller.operator else caller.key_id


def _set_cookie(request: Request, response: Response, name: str, token: str, seconds: int) -> None:
    response.set_cookie(name, token, seconds, httponly=True, samesite="strict", secure=identity.is_https(request))
    response.headers["Cache-Control"] = "no-store"
