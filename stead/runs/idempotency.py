"""Carries out a request once, however often it is sent with the same `Idempotency-Key`."""

from dataclasses import dataclass

from stead.core.errors import Conflict
from stead.store import requests
from stead.store.database import Connection


def internal_key(*parts: str) -> str:
    """A key for a request that Stead itself makes. No header can hold its line breaks, so no caller can take it."""
    return "\n".join(parts)


@dataclass(frozen=True)
class Once:
    """A request under its key. Without a key, every request is new."""

    tenant: str
    key: str | None
    request_hash: str

    async def earlier_run(self, connection: Connection) -> str | None:
        """The run that this request has already led to. If none, the transaction holds the key until it ends."""
        if not self.key:
            return None
        earlier = await requests.claim(connection, self.tenant, self.key, self.request_hash)
        if earlier is None:
            return None
        if earlier.hash != self.request_hash:
            raise Conflict(
                f"This Idempotency-Key was used for a different request, about the run {earlier.run_id}. Use a new key."
            )
        return earlier.run_id

    async def led_to(self, connection: Connection, run_id: str) -> None:
        if self.key:
            await requests.bind(connection, self.tenant, self.key, run_id)

    async def is_repeat(self, connection: Connection, run_id: str) -> bool:
        """Return True if this request was already carried out. Otherwise record it in this transaction."""
        if await self.earlier_run(connection):
            return True
        await self.led_to(connection, run_id)
        return False
