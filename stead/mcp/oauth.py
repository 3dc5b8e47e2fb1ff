"""The SDK's OAuth client, with its records in Postgres and its own requests behind the address guard."""

import re
from functools import cache

import httpx2
from mcp.client.oauth import (
    AuthorizationRequest,
    Challenge,
    OAuthApp,
    OAuthError,
    PreRegistrationRequiredError,
    RegisteredClient,
    ServerSettings,
    UserAuth,
)

from stead.core.consent import CALLBACK_PATH, SignIn
from stead.mcp.accounts import Records
from stead.net import AllowList, Blocked, Guard, NoAnswer, Unreachable

_MAX_BYTES = 256 * 1024
_ANY_ADDRESS = ("0.0.0.0/0", "::/0")
_SDK_ADVICE = re.compile(r"\. [^.]*ServerSettings.*")
"""A last sentence about settings that an operator of Stead does not have."""
_tls = cache(httpx2.create_ssl_context)


class GuardedTransport(httpx2.AsyncBaseTransport):
    """For discovery, registration and tokens, whose URLs the server chooses.

    They may go to the server's own origin, which the operator chose, to public addresses, and to those in `allow`.
    The SDK refuses http:// but for loopback.
    """

    def __init__(self, server_url: str, allow: list[str]) -> None:
        self._server = httpx2.URL(server_url)
        self._allow = allow

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url = request.url
        is_own = (url.scheme, url.netloc) == (self._server.scheme, self._server.netloc)
        allowed = AllowList(["*", *(_ANY_ADDRESS if is_own else self._allow)])
        guard = Guard(allowed, max_bytes=_MAX_BYTES, tls=_tls(), follows_redirects=False)
        try:
            answer = await guard.request(
                request.method, str(url), headers=request.headers, content=await request.aread()
            )
        except Blocked as error:
            advice = "If you trust it, add it to `allow` in `oauth`."
            raise OAuthError(f"The sign-in leads to an address that is refused: {error} {advice}") from error
        except (Unreachable, NoAnswer) as error:
            raise httpx2.NetworkError(str(error)) from error
        for name in ("Content-Encoding", "Content-Length"):  # The guard has decompressed the body.
            answer.headers.pop(name, None)
        return httpx2.Response(answer.status, headers=answer.headers, content=answer.body)


def app_for(sign_in: SignIn, records: Records) -> OAuthApp:
    """Raises `ValueError` for settings that the SDK refuses."""
    given = sign_in.settings
    client = None
    if given.client_id and given.issuer:
        client = RegisteredClient(issuer=given.issuer, client_id=given.client_id, client_secret=given.client_secret)
    settings = ServerSettings(client=client, issuer=given.issuer, scopes=given.scopes)
    transport = GuardedTransport(sign_in.server_url, given.allow)
    return OAuthApp(
        "Stead",
        store=records,
        redirect_uri=sign_in.base_url + CALLBACK_PATH,
        client_metadata_url=given.client_metadata_url,
        server_settings={sign_in.server_url: settings},
        http_client_factory=lambda: httpx2.AsyncClient(transport=transport, trust_env=False),
    )


def auth_for(sign_in: SignIn, records: Records) -> UserAuth:
    """Sends the user's token with each request, and refreshes it under a lock that all processes share."""
    return app_for(sign_in, records).auth(sign_in.server_url, user_id=records.user_id)


async def start(sign_in: SignIn, records: Records, session: str) -> AuthorizationRequest:
    """Begin a sign-in that only the holder of `session` can finish. Raises `OAuthError`."""
    challenge = None
    if sign_in.challenge is not None:
        challenge = Challenge(server_url=sign_in.server_url, params=sign_in.challenge)
    return await auth_for(sign_in, records).start_authorization(challenge, session_id=session)


async def finish(sign_in: SignIn, records: Records, session: str, callback_url: str) -> None:
    """Exchange the provider's code for the user's tokens, and store them. Raises `OAuthError`."""
    await app_for(sign_in, records).finish_authorization(callback_url, user_id=records.user_id, session_id=session)


def explain(error: OAuthError) -> str:
    """An `OAuthError` as a sentence, in terms of Stead's settings."""
    if isinstance(error, PreRegistrationRequiredError):
        return (
            f"{error.issuer} does not let clients register themselves. Register Stead there with the redirect URI"
            f" {error.redirect_uri}, and give `issuer`, `client_id` and `client_secret` in `oauth`."
        )
    if error.reason == "insecure_server_url":
        return "OAuth needs https://, in `url` and in STEAD_PUBLIC_URL, except on loopback."
    return f"{_SDK_ADVICE.sub('', str(error)).rstrip('.')}."
