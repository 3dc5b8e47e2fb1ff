"""People who have signed in through the OpenID provider. A person is an issuer and a subject."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from pydantic import BaseModel, Field

from stead.core.errors import NotFound
from stead.core.policy import Caller
from stead.core.records import Role
from stead.store.database import Connection
from stead.store.table import new_id, where
from stead.store.time_range import TimeRange

_BY_SUBJECT = "SELECT * FROM people WHERE issuer = $1 AND subject = $2"


class Person(BaseModel):
    id: str
    issuer: str
    subject: str
    email: str = Field(description="Verified by the provider. Decisions and the audit name the person by it.")
    name: str
    tenant: str
    roles: list[Role] = Field(description="Empty once no rule of STEAD_OIDC_ROLES matches the person.")
    groups: list[str]
    created_at: datetime
    signed_in_at: datetime
    disabled_at: datetime | None = None

    def caller(self) -> Caller | None:
        """The person as a principal, or None if they are disabled or have no role."""
        if self.disabled_at or not self.roles:
            return None
        return Caller(self.id, self.email, self.tenant, tuple(self.roles), tuple(self.groups), kind="person")

    def is_up_to_date(self, profile: "Profile", access: "Access") -> bool:
        """Whether recording this sign-in would change nothing."""
        if profile.issued_at != self.signed_in_at:
            return profile.issued_at < self.signed_in_at
        held = (self.email, self.tenant, tuple(self.roles), tuple(self.groups))
        return held == (profile.email, access.tenant, access.roles, access.groups)


@dataclass(frozen=True)
class Profile:
    """Who a token of the provider's says that someone is."""

    issuer: str
    subject: str
    email: str
    name: str
    issued_at: datetime


@dataclass(frozen=True)
class Access:
    """What the rules of STEAD_OIDC_ROLES give someone."""

    tenant: str
    roles: tuple[Role, ...]
    groups: tuple[str, ...] = ()
    matched: tuple[str, ...] = ()


async def record_sign_in(connection: Connection, profile: Profile, access: Access) -> Person:
    """Add the person, or bring them up to date unless a newer token has. Returns them as they now are."""
    await connection.execute(
        """INSERT INTO people (id, issuer, subject, email, name, signed_in_at, tenant, roles, groups, matched)
        VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10) ON CONFLICT (issuer, subject) DO UPDATE
        SET email = $4, name = $5, signed_in_at = $6, tenant = $7, roles = $8, groups = $9, matched = $10
        WHERE people.signed_in_at <= $6""",
        *(new_id("person"), profile.issuer, profile.subject, profile.email, profile.name, profile.issued_at),
        *(access.tenant, access.roles, access.groups, access.matched),
    )
    return _load(await connection.fetchrow(_BY_SUBJECT, profile.issuer, profile.subject))


async def find(connection: Connection, issuer: str, subject: str) -> Person | None:
    record = await connection.fetchrow(_BY_SUBJECT, issuer, subject)
    return _load(record) if record else None


async def get(connection: Connection, person_id: str, tenant: str | None = None) -> Person:
    condition, values = where(id=person_id, tenant=tenant)
    record = await connection.fetchrow(f"SELECT * FROM people WHERE {condition}", *values)
    if record is None:
        raise NotFound("There is no such person.")
    return _load(record)


async def caller(connection: Connection, person_id: str) -> Caller | None:
    """The person as a principal now. None if they are unknown or disabled, or have no role."""
    record = await connection.fetchrow("SELECT * FROM people WHERE id = $1", person_id)
    return _load(record).caller() if record else None


async def find_by_email(connection: Connection, email: str, tenant: str | None = None) -> Person | None:
    """The person whom the provider last verified as having this address, in any case. They may be disabled."""
    record = await connection.fetchrow(
        "SELECT * FROM people WHERE lower(email) = lower($1) AND tenant = coalesce($2, tenant)"
        " ORDER BY signed_in_at DESC, seq DESC LIMIT 1",
        *(email, tenant),
    )
    return _load(record) if record else None


async def search(
    connection: Connection, tenant: str | None, after: int, limit: int, during: TimeRange
) -> list[tuple[int, Person]]:
    condition, values = during.narrow("created_at", *where(tenant=tenant))
    page = f"seq > ${len(values) + 1} ORDER BY seq LIMIT ${len(values) + 2}"
    records = await connection.fetch(f"SELECT * FROM people WHERE {condition} AND {page}", *values, after, limit)
    return [(record["seq"], _load(record)) for record in records]


async def disable(connection: Connection, person_id: str) -> None:
    """Shut a person out, and end their sessions and tokens for good."""
    await connection.execute(
        "WITH ended AS (DELETE FROM person_sessions WHERE person_id = $1)"
        " UPDATE people SET disabled_at = coalesce(disabled_at, now()), tokens_after = now() WHERE id = $1",
        person_id,
    )


async def enable(connection: Connection, person_id: str) -> None:
    await connection.execute("UPDATE people SET disabled_at = NULL WHERE id = $1", person_id)


async def accepts_token(connection: Connection, person_id: str, issued_at: float) -> bool:
    """Whether a token is newer than the last time that the person was disabled."""
    select = "SELECT coalesce(tokens_after < to_timestamp($2), true) FROM people WHERE id = $1"
    return bool(await connection.fetchval(select, person_id, issued_at))


async def matched_conditions(connection: Connection, issuer: str) -> list[list[str]]:
    """Each set of conditions that someone met when they last signed in."""
    return [each for (each,) in await connection.fetch("SELECT DISTINCT matched FROM people WHERE issuer = $1", issuer)]


async def set_access(connection: Connection, issuer: str, matched: list[str], access: Access | None) -> None:
    """Change what everyone who met exactly these conditions has. None takes all their roles."""
    these = "WHERE issuer = $1 AND matched = $2"
    if access is None:
        await connection.execute(f"UPDATE people SET roles = '{{}}', groups = '{{}}' {these}", issuer, matched)
        return
    update = f"UPDATE people SET tenant = $3, roles = $4, groups = $5 {these}"
    await connection.execute(update, issuer, matched, access.tenant, access.roles, access.groups)


def _load(record: Any) -> Person:
    return Person(**{name: record[name] for name in Person.model_fields})
