"""Users' consents to MCP servers: the pages that give one, and the routes that list and delete them."""

import base64
import secrets
from contextlib import suppress
from typing import Annotated
from urllib.parse import quote, urlencode

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel, ConfigDict, Field
from starlette.datastructures import URL

from stead.api import consent_pages
from stead.api.backend import Back, Backend, Cursor, OtherTenant, Page, Who
from stead.api.listing import During, OptionalLimit, page_of_list
from stead.api.routing import Route
from stead.core.consent import CALLBACK_PATH, LINK_PATH, Consent, ConsentRequest
from stead.core.errors import Forbidden, Malformed, NotFound, Refused
from stead.core.text import digest
from stead.mcp.accounts import Records
from stead.runs import consenting
from stead.store import consents, family
from stead.store.cipher import Cipher
from stead.store.runs import RunRow

router = APIRouter(tags=["tenants"], route_class=Route)

User = Annotated[str, Query(min_length=1, max_length=200, description="As runs name them in `user`.")]
AnyUser = Annotated[str | None, Query(min_length=1, max_length=200, description="Only this user's.")]
Server = Annotated[
    str | None, Query(min_length=1, description="The server's URL, as it is listed. Without it, every server.")
]

_SIGN_IN_SECONDS = 1800
_TICKET = "consent ticket"


class Ticket(BaseModel):
    """A provider's answer, with the secrets of the link and of the browser that it came back to."""

    secret: str
    session: str
    path: str

    def sealed(self, cipher: Cipher) -> str:
        return base64.urlsafe_b64encode(cipher.seal_bytes(self.model_dump_json().encode(), _TICKET)).decode()

    @classmethod
    def opened(cls, cipher: Cipher, sealed: str) -> "Ticket":
        with suppress(ValueError):
            if data := cipher.open_bytes(base64.urlsafe_b64decode(sealed), _TICKET):
                return cls.model_validate_json(data)
        raise NotFound("There is no such ticket.")


class ConsentConfirmation(BaseModel):
    model_config = ConfigDict(extra="forbid")

    ticket: str = Field(max_length=100_000, description="As the browser brought it to the server's `confirm_url`.")
    user: str = Field(min_length=1, max_length=200, description="Who is signed in to your app in that browser.")


@router.get("/v1/consents")
async def list_consents(
    back: Back,
    who: Who,
    during: During,
    user: AnyUser = None,
    tenant: OtherTenant = None,
    cursor: Cursor = None,
    limit: OptionalLimit = None,
) -> Page[Consent]:
    """Which users have signed in to which MCP servers."""
    async with back.db.connection() as connection:
        found = await consents.listed(connection, who.administered(tenant), user)
    return page_of_list([consent for consent in found if consent.created_at in during], cursor, limit)


@router.post("/v1/consents", status_code=204)
async def confirm_consent(body: ConsentConfirmation, back: Back, who: Who) -> None:
    """Finish a sign-in to a server that has a `confirm_url`. 403 unless `user` is the one who was asked."""
    who.require("submit")
    ticket = Ticket.opened(back.db.cipher, body.ticket)
    wanted, run = await consenting.at_link(back.db, ticket.secret)
    async with back.db.connection() as connection:
        agent = await family.root_agent(connection, run.id)
    if who.scope not in (None, run.tenant) or not who.may_use(agent):
        raise NotFound("There is no such ticket.")
    if body.user != run.user:
        raise Forbidden("Another user was asked for this consent, so it is not taken.")
    await _redeem(back, wanted, run, ticket)


@router.delete("/v1/consents", status_code=204)
async def delete_consents(back: Back, who: Who, user: User, server: Server = None, tenant: OtherTenant = None) -> None:
    """Delete a user's tokens, so that their next run asks them to sign in. The provider is not told."""
    async with back.db.connection() as connection:
        if not await consents.forget(connection, who.administered(tenant), user, server):
            raise NotFound("That user has given no such consent.")


@router.get(LINK_PATH, include_in_schema=False)
async def open_consent_link(secret: str, request: Request, back: Back) -> Response:
    """Begin a sign-in that only this browser can finish. A person is first told for whom it is."""
    from mcp.client.oauth import OAuthError  # The SDK takes a second to import.

    from stead.mcp import oauth

    session = secrets.token_urlsafe(32)
    try:
        wanted, run = await consenting.at_link(back.db, secret)
        started = await oauth.start(wanted.request, _records(back, run), session)
    except Refused as error:
        return consent_pages.refusal(error)
    except OAuthError as error:
        return consent_pages.refusal(_failure(oauth.explain(error)))
    response: Response = RedirectResponse(started.url, 303, headers=consent_pages.HEADERS)
    if "sec-fetch-mode" in request.headers or "text/html" in request.headers.get("accept", ""):
        response = consent_pages.offer(run, wanted.request.host, started.url)
    # Lax, since the provider's site sends the browser back.
    secure = wanted.request.base_url.startswith("https:")
    cookie = _cookie_name(started.state)
    response.set_cookie(cookie, f"{secret}.{session}", _SIGN_IN_SECONDS, httponly=True, samesite="lax", secure=secure)
    return response


@router.get(CALLBACK_PATH, include_in_schema=False)
async def finish_consent(issuer_hash: str, request: Request, back: Back) -> Response:
    """Where the provider sends the browser. Whose tokens they are is read from the link, never from this URL."""
    cookie = _cookie_name(request.query_params.get("state", ""))
    secret, _, session = request.cookies.get(cookie, "").partition(".")
    # A proxy may have taken a prefix off the request's own path. Both parts are encoded afresh, so that the SDK
    # cannot find a code where this route has found an error, and take it without `confirm_url`.
    query = urlencode(request.query_params.multi_items())
    path = f"{CALLBACK_PATH.format(issuer_hash=quote(issuer_hash, safe=''))}?{query}"
    ticket = Ticket(secret=secret, session=session, path=path)
    response: Response
    try:
        if not session:
            raise Forbidden("This sign-in was begun in another browser, or is over. Open your link again, in this one.")
        wanted, run = await consenting.at_link(back.db, secret)
        confirm_url = wanted.request.settings.confirm_url
        if confirm_url and "error" not in request.query_params:
            onward = URL(confirm_url).include_query_params(ticket=ticket.sealed(back.db.cipher))
            response = RedirectResponse(onward, 303, headers=consent_pages.HEADERS)
        elif await _redeem(back, wanted, run, ticket):
            response = consent_pages.done(wanted.request.host)
        else:
            response = consent_pages.declined(wanted.request.host)
    except Refused as error:
        return consent_pages.refusal(error)
    response.delete_cookie(cookie)
    return response


async def _redeem(back: Backend, wanted: ConsentRequest, run: RunRow, ticket: Ticket) -> bool:
    """Get and store the user's tokens, and let their runs go on. False if they declined at the provider."""
    from mcp.client.oauth import OAuthError

    from stead.mcp import oauth

    try:
        await oauth.finish(wanted.request, _records(back, run), ticket.session, wanted.request.base_url + ticket.path)
    except OAuthError as error:
        if error.reason != "access_denied":
            raise _failure(oauth.explain(error)) from error
        await consenting.settle(back.db, back.temporal, wanted, "reject")
        return False
    await consenting.granted(back.db, back.temporal, run, wanted.server)
    return True


def _failure(cause: str) -> Refused:
    return Malformed(f"The sign-in failed. {cause} Open the link to try again.")


def _records(back: Backend, run: RunRow) -> Records:
    assert run.user
    return Records(back.db, run.tenant, run.user)


def _cookie_name(state: str) -> str:
    """One for each sign-in, so that a browser can have several under way."""
    return f"stead_consent_{digest(state)[:16]}"
