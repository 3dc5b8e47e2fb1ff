"""Signing in to the console, and out."""

import secrets
from datetime import datetime

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from stead.api import identity
from stead.api.backend import Back, Who
from stead.api.routing import Route
from stead.core.errors import Forbidden, Unauthenticated
from stead.core.policy import Caller
from stead.store import sessions

router = APIRouter(tags=["console"], route_class=Route)

_SESSION = "/console/session"


class SignInLink(BaseModel):
    path: str = Field(description="To follow the API's address. The token is in the fragment, which no log sees.")
    expires_at: datetime


class SignedIn(BaseModel):
    caller: Caller
    csrf: str | None = None


@router.post("/v1/sign-in-links", status_code=201)
async def create_sign_in_link(request: Request, back: Back, who: Who) -> SignInLink:
    """A link that signs one browser in to the console as this key. It works once, within 15 minutes."""
    if identity.credential(request, "bearer") is None:
        raise Forbidden("Only an API key makes sign-in links. A session cannot prolong itself.")
    async with back.db.connection() as connection:
        token, expires_at = await sessions.start(connection, "link", _key_id(who), back.settings.api_key or "")
    return SignInLink(path=f"/#/sign-in/{token}", expires_at=expires_at)


@router.post(_SESSION, status_code=201, include_in_schema=False)
async def sign_in(request: Request, response: Response, back: Back) -> SignedIn:
    """Takes `Authorization: Bearer KEY` or `Link TOKEN`: a header, which no other site can have a browser send."""
    identity.require_same_origin(request)
    operator_key = back.settings.api_key or ""
    csrf = secrets.token_urlsafe(32)
    if link := identity.credential(request, "link"):
        async with back.db.transaction() as connection:
            taken = await sessions.take(connection, "link", link, operator_key)
            if taken is None:
                raise Unauthenticated("This sign-in link has been used, or has expired.")
            caller = await identity.caller_of(connection, taken)
    else:
        caller = await identity.by_key(back, request)
    async with back.db.connection() as connection:
        name = await identity.cookie_name(connection, request)
        if earlier := request.cookies.get(name):
            await sessions.take(connection, "session", earlier, operator_key)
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
        await sessions.take(connection, "session", request.cookies[name], back.settings.api_key or "")
    _set_cookie(request, response, name, "", 0)


def _key_id(caller: Caller) -> str | None:
    return None if caller.operator else caller.key_id


def _set_cookie(request: Request, response: Response, name: str, token: str, seconds: int) -> None:
    response.set_cookie(name, token, seconds, httponly=True, samesite="strict", secure=identity.is_https(request))
    response.headers["Cache-Control"] = "no-store"
