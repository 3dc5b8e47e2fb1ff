"""A server that each run reaches with its own user's credentials, over a connection that no other user has."""

import asyncio
import dataclasses
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any

from stead.core.consent import OAuthSettings, SignIn
from stead.core.errors import ToolError, TransientError
from stead.core.text import clean, describe, digest, json_problem
from stead.mcp import failures, schemas
from stead.mcp.accounts import Account
from stead.mcp.connection import Address
from stead.mcp.server import Server, fingerprint
from stead.threads import off_loop
from stead.tools.context import Context
from stead.tools.headers import Headers
from stead.tools.results import masked
from stead.tools.secrets import Mask, Secrets

IDLE_SECONDS = 300
MAX_IDLE = 100
_TOKENS_MASKED = 4


@dataclass
class _Held:
    """One user's connection."""

    server: Server
    tokens: list[str]
    """The latest OAuth tokens that it has sent."""
    users: int = 0
    used_at: float = field(default_factory=time.monotonic)


class Connections:
    def __init__(self, label: str, address: Address, oauth: OAuthSettings | None) -> None:
        self._label = label
        self._address = address
        self._headers = Headers(address.headers)
        self._oauth = oauth
        self._held: dict[str, _Held] = {}
        self._closing: set[asyncio.Task[None]] = set()

    async def use(self, ctx: Context, work: Callable[[Server], Awaitable[Any]]) -> Any:
        """Do some work as the run's user. If they must sign in first, that is recorded, and the error is transient."""
        async with self._hold(ctx) as held:
            try:
                value = await work(held.server)
            except Exception as error:
                if self._oauth and failures.is_about_sign_in(error):
                    raise await self._after_refusal(ctx, error) from None
                raise _without(held.tokens, error) from None
            if held.tokens:
                return await off_loop(masked, value, Mask(held.tokens))
            return value

    async def list_tools(self, ctx: Context) -> list[dict[str, Any]]:
        """The run's user's tools, as they are stored with the run."""

        async def listing(server: Server) -> None:
            try:
                listed.extend(await server.listing())
            except TransientError as error:
                if isinstance(error.__cause__, failures.Unauthorized):
                    raise ToolError(f"It refuses this run's credentials: {error.__cause__}") from error
                raise

        listed: list[Any] = []
        async with self._hold(ctx) as held:
            await self.use(ctx, listing)
        assert isinstance(ctx.secrets, Secrets)
        of_tokens = Mask(held.tokens)
        of_secrets = ctx.secrets.mask
        return await off_loop(_stored, listed, lambda text: of_secrets(of_tokens(text)))

    def close_idle(self) -> None:
        idle = sorted((held.used_at, key) for key, held in self._held.items() if not held.users)
        for place, (used_at, key) in enumerate(idle):
            if len(idle) - place > MAX_IDLE or time.monotonic() - used_at > IDLE_SECONDS:
                closing = asyncio.create_task(self._held.pop(key).server.close())
                self._closing.add(closing)
                closing.add_done_callback(self._closing.discard)

    async def close(self) -> None:
        await asyncio.gather(*self._closing, *(held.server.close() for held in self._held.values()))

    @asynccontextmanager
    async def _hold(self, ctx: Context) -> AsyncIterator[_Held]:
        headers = self._headers.filled(ctx.secrets)
        key = digest(ctx.tenant, ctx.user, headers)
        if key not in self._held:
            self._held[key] = self._connect(ctx, headers)
        held = self._held[key]
        held.users += 1
        try:
            yield held
        finally:
            held.users -= 1
            held.used_at = time.monotonic()
            self.close_idle()

    def _connect(self, ctx: Context, headers: dict[str, str]) -> _Held:
        tokens: list[str] = []
        address = dataclasses.replace(self._address, headers=headers)
        if self._oauth:
            from stead.mcp import oauth

            account, sign_in = self._sign_in_for(ctx)

            def note(token: str) -> None:
                if token not in tokens:
                    tokens[:] = [*tokens, token][-_TOKENS_MASKED:]
                    account.hide([token])

            address = dataclasses.replace(address, auth=oauth.auth_for(sign_in, account.records), on_token=note)
        return _Held(Server(self._label, address), tokens)

    def _sign_in_for(self, ctx: Context) -> tuple[Account, SignIn]:
        assert self._oauth
        assert self._address.url
        account: Account | None = ctx._account
        if account is None:
            raise ToolError("It signs each user in, and this run has no `user`.")
        if not account.records.db.cipher:
            raise ToolError("Users' tokens are stored encrypted. Set STEAD_ENCRYPTION_KEY for the API and the workers.")
        if not account.base_url:
            raise ToolError("Set STEAD_PUBLIC_URL on the workers, so that a user can be given a link to sign in at.")
        return account, SignIn(server_url=self._address.url, settings=self._oauth, base_url=account.base_url)

    async def _after_refusal(self, ctx: Context, error: Any) -> Exception:
        """The error to raise for an `OAuthError`. The request that met it was not carried out."""
        from mcp.client.oauth import AuthorizationRequiredError, OAuthError, OAuthUnavailableError

        from stead.mcp import oauth

        account, sign_in = self._sign_in_for(ctx)
        if isinstance(error, AuthorizationRequiredError):
            sign_in.challenge = error.challenge.params if error.challenge else None
            try:
                # A trial, so that nobody is given a link that cannot work.
                await oauth.start(sign_in, account.records, secrets.token_urlsafe())
            except OAuthError as failure:
                error = failure
            else:
                if why_not := await account.records.on_own_loop(account.request_consent(sign_in)):
                    return ToolError(why_not)
                return TransientError(f"The user has to sign in to {self._label}.")
        kind = TransientError if isinstance(error, OAuthUnavailableError) else ToolError
        return kind(f"Signing in to {self._label} failed. {oauth.explain(error)}")


def _stored(listed: list[Any], mask: Callable[[str], str]) -> list[dict[str, Any]]:
    stored = []
    for each in listed:
        if json_problem([each.name, each.input_schema]):  # It could be neither stored nor offered.
            continue
        hints = each.annotations and each.annotations.model_dump(mode="json", by_alias=True, exclude={"title"})
        tool = {
            "name": each.name,
            "description": mask(clean(each.description or "")),
            "inputSchema": schemas.masked(each.input_schema, mask),
            "annotations": hints,
        }
        stored.append({"tool": tool, "version": fingerprint(each)})
    return stored


def _without(tokens: list[str], error: Exception) -> Exception:
    """An error that says the same about the call's outcome, and quotes no token."""
    mask = Mask(tokens)
    if not mask:
        return error
    if isinstance(error, ToolError | TransientError):
        return type(error)(mask(str(error)))
    return RuntimeError(describe(error, mask))
