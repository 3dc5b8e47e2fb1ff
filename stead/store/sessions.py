"""The console's sessions and sign-in links. Only the hashes of their tokens are kept."""

import hmac
import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from stead.store.database import Connection
from stead.store.keys import key_hash

Kind = Literal["link", "session"]

LIFETIMES: dict[Kind, timedelta] = {"link": timedelta(minutes=15), "session": timedelta(hours=12)}

_MATCHES = "hash IN ($2, $3) AND hash = CASE WHEN key_id IS NULL THEN $3 ELSE $2 END AND kind = $1"


@dataclass(frozen=True)
class Session:
    key_id: str | None
    """None for the operator, and for a person."""
    csrf_hash: str | None
    person_id: str | None = None

    def issued(self, csrf: str) -> bool:
        """Whether this is the CSRF token that the session was given at sign-in."""
        return hmac.compare_digest(key_hash(csrf), self.csrf_hash or "")


async def start(
    connection: Connection, kind: Kind, key_id: str | None, operator_key: str, csrf: str | None = None
) -> tuple[str, datetime]:
    """Create a session or a sign-in link, and return its token and when it expires."""
    token = secrets.token_urlsafe(32)
    plain, signed = hashes(token, operator_key)
    token_hash = plain if key_id else signed
    csrf_hash = key_hash(csrf) if csrf else None
    await connection.execute("DELETE FROM sessions WHERE expires_at < now()")
    expires_at = await connection.fetchval(
        "INSERT INTO sessions VALUES ($1, $2, $3, $4, now() + $5) RETURNING expires_at",
        *(token_hash, kind, key_id, csrf_hash, LIFETIMES[kind]),
    )
    return token, expires_at


async def start_for_person(connection: Connection, person_id: str, csrf: str) -> str:
    """Create a person's session, and return its token."""
    token = secrets.token_urlsafe(32)
    await connection.execute("DELETE FROM person_sessions WHERE expires_at < now()")
    await connection.execute(
        "INSERT INTO person_sessions VALUES ($1, $2, $3, now() + $4)",
        *(key_hash(token), person_id, key_hash(csrf), LIFETIMES["session"]),
    )
    return token


async def end(connection: Connection, token: str, operator_key: str) -> None:
    await take(connection, "session", token, operator_key)
    await connection.execute("DELETE FROM person_sessions WHERE hash = $1", key_hash(token))


async def find(connection: Connection, token: str, operator_key: str) -> Session | None:
    select = (
        f"SELECT key_id, csrf_hash, NULL FROM sessions WHERE {_MATCHES} AND expires_at > now() UNION ALL"
        " SELECT NULL, csrf_hash, person_id FROM person_sessions WHERE hash = $2 AND expires_at > now()"
    )
    record = await connection.fetchrow(select, "session", *hashes(token, operator_key))
    return Session(*record) if record else None


async def take(connection: Connection, kind: Kind, token: str, operator_key: str) -> Session | None:
    """Use a token up. Of those who race for it, one gets it."""
    delete = f"DELETE FROM sessions WHERE {_MATCHES} AND expires_at > now() RETURNING key_id, csrf_hash"
    record = await connection.fetchrow(delete, kind, *hashes(token, operator_key))
    return Session(*record) if record else None


async def cookie_name(connection: Connection) -> str:
    return str(await connection.fetchval("SELECT name FROM session_cookie"))


def hashes(token: str, operator_key: str) -> tuple[str, str]:
    """Return a token's plain hash, and its hash under the operator's key.

    The operator's tokens are stored under the second, so that a new key ends them all.
    """
    plain = key_hash(token)
    return plain, hmac.new(key_hash(operator_key).encode(), plain.encode(), "sha256").hexdigest()
