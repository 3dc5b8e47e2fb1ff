"""One user's OAuth records in Postgres, and a run's way to ask that user for more."""

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from stead.core.consent import SignIn, public_address
from stead.core.text import digest
from stead.store import consents
from stead.store.database import Database

if TYPE_CHECKING:
    from mcp.client.oauth import StoreKey

T = TypeVar("T")


@dataclass(frozen=True)
class Records:
    """The SDK's `OAuthStore`, confined to one user. Make it on the database's loop; it works from any."""

    db: Database
    tenant: str
    user: str
    loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop)

    @property
    def user_id(self) -> str:
        """The SDK writes this into each value and checks it, so a row that is copied to another user is refused."""
        return digest(self.tenant, self.user)

    async def get(self, key: "StoreKey", /) -> str | None:
        async def read() -> str | None:
            async with self.db.connection() as connection:
                return await consents.get_record(connection, self.tenant, self.user, str(key))

        return await self.on_own_loop(read())

    async def compare_and_set(
        self, key: "StoreKey", expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        server = None
        if key.kind == "tokens" and key.context:
            server = public_address(key.context.server_url)

        async def swap() -> bool:
            async with self.db.transaction() as connection:
                return await consents.swap_record(
                    connection,
                    self.tenant,
                    self.user,
                    str(key),
                    expected=expected,
                    value=value,
                    seconds=ttl,
                    server=server,
                )

        return await self.on_own_loop(swap())

    async def on_own_loop(self, work: Coroutine[Any, Any, T]) -> T:
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self.loop))


@dataclass(frozen=True)
class Account:
    """What a worker gives a run's calls, so that they can act as its user."""

    records: Records
    base_url: str | None
    request_consent: Callable[[SignIn], Coroutine[Any, Any, str | None]]
    """Makes the run wait for its user before it uses that server again. Or else says why they are not asked."""
    hide: Callable[[list[str]], None]
    """Keeps values out of the worker's log."""
