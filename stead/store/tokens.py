"""End users' tokens, each for one conversation. Only their hashes are kept."""

import secrets
from dataclasses import dataclass
from datetime import UTC, datetime

from stead.core.chat import IssuedToken
from stead.core.errors import LimitReached
from stead.core.policy import Caller
from stead.store import keys
from stead.store.database import Connection
from stead.store.sessions import hashes
from stead.store.table import new_id

PREFIX = "stead-token-"
ID_PREFIX = "tok_"
REQUESTS_PER_MINUTE = 120
MESSAGES_PER_MINUTE = 20

_FIND = """
SELECT tokens.id, runs.id, tenant, "user", tokens.key_id, expires_at, least(requests_per_minute, $3)
FROM tokens JOIN runs ON runs.id = tokens.conversation_id LEFT JOIN limits USING (tenant)
WHERE hash IN ($1, $2) AND hash = CASE WHEN tokens.key_id IS NULL THEN $2 ELSE $1 END AND expires_at > now()"""
_NEW_WINDOW = """
UPDATE tokens SET window_start = now(), window_requests = 0, window_messages = 0
WHERE id = $1 AND window_start <= now() - interval '1 min'"""


@dataclass(frozen=True)
class Token:
    id: str
    conversation_id: str
    tenant: str
    user: str | None
    key_id: str | None
    """The key that made it, or None for the operator's."""
    expires_at: datetime
    requests_per_minute: int

    @property
    def seconds_left(self) -> float:
        return (self.expires_at - datetime.now(UTC)).total_seconds()


async def issue(
    connection: Connection, conversation_id: str, seconds: int, maker: Caller, operator_key: str
) -> IssuedToken:
    """Make a token that works for so many seconds, or until its maker's key expires."""
    key_id = None if maker.operator else maker.key_id
    token = PREFIX + secrets.token_urlsafe(32)
    plain, signed = hashes(token, operator_key)
    expires_at = await connection.fetchval(
        "INSERT INTO tokens VALUES ($1, $2, $3, $4, least(now() + make_interval(secs => $5), $6)) RETURNING expires_at",
        *(new_id("tok"), plain if key_id else signed, conversation_id, key_id, seconds, maker.expires_at),
    )
    return IssuedToken(token=token, expires_at=expires_at)


async def find(connection: Connection, token: str, operator_key: str) -> Token | None:
    """Return None for a token that is unknown, has expired, or was made by a key that no longer works."""
    record = await connection.fetchrow(_FIND, *hashes(token, operator_key), REQUESTS_PER_MINUTE)
    if record is None:
        return None
    found = Token(*record)
    if found.key_id and await keys.is_revoked(connection, found.key_id):
        return None
    return found


async def count_request(connection: Connection, token: Token) -> None:
    """Raises `LimitReached` past the token's rate limit."""
    await connection.execute(_NEW_WINDOW, token.id)
    await _count(connection, token, "requests", token.requests_per_minute)


async def count_message(connection: Connection, token: Token) -> None:
    """Messages cost money, so they have a lower limit of their own."""
    await _count(connection, token, "messages", MESSAGES_PER_MINUTE)


async def _count(connection: Connection, token: Token, what: str, limit: int) -> None:
    update = (
        f"UPDATE tokens SET window_{what} = window_{what} + 1 WHERE id = $1"
        f" RETURNING window_{what}, window_start + interval '1 min' - now()"
    )
    for count, left in await connection.fetch(update, token.id):
        if count > limit:
            raise LimitReached(f"This token may send {limit} {what} a minute.", retry_after=left.total_seconds())


async def prune(connection: Connection) -> None:
    await connection.execute("DELETE FROM tokens WHERE expires_at < now()")
