"""The OpenID provider, through authlib: the code flow with PKCE, and checking a token."""

import hmac
import logging
import math
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import StarletteIntegration, StarletteOAuth2App
from authlib.oidc.core import CodeIDToken
from joserfc.errors import JoseError
from joserfc.jwk import KeySetSerialization

from stead.core.errors import Unauthenticated, Unavailable
from stead.core.text import clip, visible
from stead.single_flight import SingleFlight

log = logging.getLogger(__name__)

REFETCH_SECONDS = 10.0
"""How often strangers' requests can make us ask the provider for its keys, or ask again after a failure."""
KEYS_FRESH_SECONDS = 300.0
"""A signing key that the provider has withdrawn works for at most this long, while the provider answers."""
_KEYS_USABLE_SECONDS = 3600.0
_CLOCK_SKEW_SECONDS = 60
_TIMEOUT_SECONDS = 10

Claims = Mapping[str, Any]


class _Client(StarletteOAuth2App):
    """Authlib's client, with a limit on how often it fetches the provider's keys, and on how long it keeps them."""

    jwks_refresh_interval = 0

    def __init__(self, issuer: str, client_id: str, client_secret: str | None) -> None:
        super().__init__(
            StarletteIntegration("oidc"),
            client_id=client_id,
            client_secret=client_secret,
            server_metadata_url=f"{issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={"code_challenge_method": "S256", "timeout": _TIMEOUT_SECONDS},
        )
        self._fetches = SingleFlight()
        self._fetched_at = -math.inf
        self._quiet_until = -math.inf
        self._problem = ""

    async def fetch_jwk_set(self, force: bool = False) -> KeySetSerialization:
        """Authlib forces a fetch for a token whose key it does not know."""
        stale = time.monotonic() - self._fetched_at > KEYS_FRESH_SECONDS
        if (force or stale) and time.monotonic() >= self._quiet_until:
            await self.refresh()
            if force:
                self._quiet_until = time.monotonic() + REFETCH_SECONDS
        if time.monotonic() - self._fetched_at > _KEYS_USABLE_SECONDS:
            raise _unusable(self._problem)
        return await super().fetch_jwk_set()

    async def refresh(self) -> None:
        await self._fetches.join("keys", self._fetch)

    async def _fetch(self) -> None:
        try:
            await super().fetch_jwk_set(force=True)
        except (httpx2.HTTPError, AuthlibBaseError, ValueError, RuntimeError) as error:
            self._problem = str(error).partition("\n")[0] or type(error).__name__
            self._quiet_until = time.monotonic() + REFETCH_SECONDS
            log.warning("The sign-on provider's keys cannot be fetched: %s", self._problem)
        else:
            self._fetched_at = time.monotonic()


class Provider:
    """One browser's sign-in has one random `secret`, in its cookie. The state, nonce and verifier derive from it."""

    def __init__(self, issuer: str, client_id: str, client_secret: str | None) -> None:
        self._client = _Client(issuer, client_id, client_secret)

    async def authorization_url(self, secret: str, redirect_uri: str, claims: Collection[str]) -> str:
        """Where a browser signs in. Some providers give a claim, such as `groups`, only for a scope of that name."""
        await self._client.fetch_jwk_set()
        offered = self._client.server_metadata.get("scopes_supported", ())
        scopes = dict.fromkeys(["openid", "email", "profile", *(claim for claim in claims if claim in offered)])
        made = await self._client.create_authorization_url(
            redirect_uri,
            scope=" ".join(scopes),
            state=_derived(secret, "state"),
            nonce=_derived(secret, "nonce"),
            code_verifier=_derived(secret, "verifier"),
        )
        return str(made["url"])

    async def redeem(self, secret: str, redirect_uri: str, answer: Mapping[str, str]) -> Claims:
        """Exchange what the provider sent the browser back with for the person's claims."""
        state = answer.get("state", "").encode(errors="replace")
        if not secret or not hmac.compare_digest(state, _derived(secret, "state").encode()):
            raise Unauthenticated("This sign-in was not started in this browser, or took too long. Try again.")
        if "code" not in answer:
            raise _refused(answer.get("error_description") or answer.get("error", "it sent no code"))
        await self._client.fetch_jwk_set()
        try:
            token = await self._client.fetch_access_token(
                redirect_uri, code=answer["code"], code_verifier=_derived(secret, "verifier")
            )
            # Only someone whom the provider knows gets this far, so a new signing key need not wait its turn.
            await self._client.refresh()
            claims = await self._checked(token, _derived(secret, "nonce"))
            if "email_verified" in claims or "userinfo_endpoint" not in self._client.server_metadata:
                return claims
            # In this flow, the standard lets a provider keep the profile out of the ID token.
            return {**claims, **await self._userinfo(token, claims)}
        except AuthlibBaseError as error:
            raise _refused(str(error)) from error
        except (httpx2.HTTPError, ValueError) as error:
            raise _unusable(type(error).__name__) from error

    async def verify(self, token: str) -> Claims:
        """The claims of a JWT that the provider has signed for this client."""
        await self._client.fetch_jwk_set()
        try:
            return await self._checked({"id_token": token}, None)
        except Unauthenticated as refusal:
            if getattr(refusal.__cause__, "error", None) != "bad_signature":
                raise
        await self._client.fetch_jwk_set(force=True)  # A provider with one key need not name it.
        return await self._checked({"id_token": token}, None)

    async def _userinfo(self, token: Mapping[str, Any], claims: Claims) -> Claims:
        found = await self._client.userinfo(token={**token, "userinfo": claims})
        return {name: value for name, value in found.items() if name not in ("iss", "iat", "exp")}

    async def _checked(self, token: Mapping[str, Any], nonce: str | None) -> Claims:
        with _refusing_bad_tokens():
            claims = await self._client.parse_id_token(token, nonce, claims_cls=CodeIDToken, leeway=_CLOCK_SKEW_SECONDS)
        if claims is None:
            raise _refused("it sent no ID token")
        if claims["exp"] <= time.time():
            raise Unauthenticated("This token has expired.")
        return claims


@contextmanager
def _refusing_bad_tokens() -> Iterator[None]:
    try:
        yield
    # A header that is JSON of the wrong shape gets past joserfc's own errors.
    except (AuthlibBaseError, JoseError, ValueError, TypeError, RecursionError) as error:
        raise Unauthenticated(f"This token is not valid here ({clip(visible(str(error)), 200)}).") from error


def _derived(secret: str, purpose: str) -> str:
    return hmac.new(secret.encode(errors="replace"), purpose.encode(), "sha256").hexdigest()


def _refused(why: str) -> Unauthenticated:
    return Unauthenticated(f"The sign-on provider refused the sign-in ({clip(visible(why), 200)}).")


def _unusable(why: str) -> Unavailable:
    message = f"The sign-on provider cannot be used ({clip(why, 300)}). If that lasts, check STEAD_OIDC_ISSUER."
    return Unavailable(message, retry_after=REFETCH_SECONDS)
