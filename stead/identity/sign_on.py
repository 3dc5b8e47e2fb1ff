"""Turns what the provider says about someone into a person with roles."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

from stead.core.errors import Forbidden, SteadError, Unauthenticated
from stead.core.text import clean, clip
from stead.identity.provider import Claims, Provider
from stead.identity.roles import EXAMPLE, Rules
from stead.settings import Settings
from stead.store import people
from stead.store.database import Connection, Database
from stead.store.people import Access, Person, Profile

_ISSUER = r"https://[^\s?#]+|http://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?(/[^\s?#]*)?"
_LONGEST_NAME = 255


@dataclass(frozen=True)
class SignOn:
    issuer: str
    provider: Provider
    rules: Rules

    @classmethod
    def of(cls, settings: Settings) -> Self | None:
        """None when single sign-on is off. Raises `SteadError` when it is only partly set up."""
        issuer = settings.oidc_issuer
        if not (issuer or settings.oidc_client_id or settings.oidc_client_secret or settings.oidc_roles):
            return None
        if not issuer or not re.fullmatch(_ISSUER, issuer):
            raise SteadError("Set STEAD_OIDC_ISSUER to the provider's https:// URL. Only loopback may use http://.")
        if not settings.oidc_client_id:
            raise SteadError("Set STEAD_OIDC_CLIENT_ID to the id that the provider gave Stead.")
        if not settings.oidc_roles:
            raise SteadError(f"Set STEAD_OIDC_ROLES, or nobody can sign in. It looks like this: {EXAMPLE}")
        provider = Provider(issuer, settings.oidc_client_id, settings.oidc_client_secret)
        return cls(issuer.rstrip("/"), provider, Rules.parse(settings.oidc_roles))

    async def admit(self, connection: Connection, claims: Claims) -> Person:
        """The person whom checked claims name. Refuses one who may not come in."""
        profile = _profile(self.issuer, claims)
        access = self.rules.access(claims)
        person = await people.find(connection, profile.issuer, profile.subject)
        if person and access is None:
            person = await people.record_sign_in(connection, profile, Access(person.tenant, ()))
        elif access and not (person and person.is_up_to_date(profile, access)):
            person = await people.record_sign_in(connection, profile, access)
        if person is None or access is None or not person.roles:
            raise Forbidden(f"{profile.email} has no role here: no rule of STEAD_OIDC_ROLES matches. Ask an admin.")
        if person.disabled_at:
            raise Unauthenticated(f"{profile.email} has been disabled. Ask an admin.")
        return person


async def apply_rules(db: Database, sign_on: SignOn) -> None:
    """Give everyone what today's rules give for the conditions that they met when they last signed in."""
    async with db.connection() as connection:
        for conditions in await people.matched_conditions(connection, sign_on.issuer):
            await people.set_access(connection, sign_on.issuer, conditions, sign_on.rules.access_by(conditions))


def _profile(issuer: str, claims: Claims) -> Profile:
    email = claims.get("email")
    # Some providers send the flag as text.
    if not _is_name(email) or claims.get("email_verified") not in (True, "true"):
        raise Unauthenticated("The provider has not verified an email address for this account.")
    if not _is_name(claims["sub"]) or claims["iat"] < 0:
        raise Unauthenticated("This token's `sub` or `iat` is not valid.")
    name = clip(clean(str(claims.get("name") or email)), _LONGEST_NAME)
    return Profile(issuer, claims["sub"], str(email), name, datetime.fromtimestamp(claims["iat"], UTC))


def _is_name(value: object) -> bool:
    return isinstance(value, str) and 0 < len(value) <= _LONGEST_NAME and value.isprintable()
