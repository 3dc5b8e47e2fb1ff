"""STEAD_OIDC_ROLES: which tenant, roles and groups the claims of a person's token give them."""

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from stead.core.errors import SteadError
from stead.core.records import Role
from stead.core.schema import explain
from stead.store.keys import TENANT_PATTERN, Label
from stead.store.people import Access

EXAMPLE = '{"finance-team": {"roles": ["review"], "groups": ["finance"]}}'


class Grant(BaseModel):
    model_config = ConfigDict(extra="forbid")

    tenant: str = Field(default="default", pattern=TENANT_PATTERN)
    roles: list[Role] = Field(min_length=1)
    groups: list[Label] = []


@dataclass(frozen=True)
class Rule:
    claim: str
    value: str
    grant: Grant

    @property
    def condition(self) -> str:
        return f"{self.claim}={self.value}"

    def matches(self, claims: Mapping[str, Any]) -> bool:
        found = _claim(claims, self.claim)
        if self.claim == "email":
            return isinstance(found, str) and found.lower() == self.value.lower()
        if isinstance(found, list):
            return self.value in found
        return bool(found == self.value)


@dataclass(frozen=True)
class Rules:
    rules: tuple[Rule, ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        try:
            given = json.loads(text, object_pairs_hook=_without_repeats)
        except ValueError as error:
            raise SteadError(f"STEAD_OIDC_ROLES is not valid JSON ({error}). It looks like this: {EXAMPLE}") from error
        if not isinstance(given, dict) or not given:
            raise SteadError(f"STEAD_OIDC_ROLES must be a JSON object with at least one rule, like this: {EXAMPLE}")
        return cls(tuple(_parse_rule(condition, grant) for condition, grant in given.items()))

    def access(self, claims: Mapping[str, Any]) -> Access | None:
        """What these claims give, or None if no rule matches."""
        return self.access_by([rule.condition for rule in self.rules if rule.matches(claims)])

    def access_by(self, conditions: Collection[str]) -> Access | None:
        """What someone who meets these conditions gets. The first rule picks the tenant, whose rules then add up."""
        matching = [rule for rule in self.rules if rule.condition in conditions]
        if not matching:
            return None
        tenant = matching[0].grant.tenant
        grants = [rule.grant for rule in matching if rule.grant.tenant == tenant]
        return Access(
            tenant=tenant,
            roles=tuple(dict.fromkeys(role for grant in grants for role in grant.roles)),
            groups=tuple(dict.fromkeys(group for grant in grants for group in grant.groups)),
            matched=tuple(rule.condition for rule in matching),
        )


def _parse_rule(condition: str, grant: object) -> Rule:
    claim, equals, value = condition.partition("=")
    if not equals:
        claim = "groups"
        value = condition
    if not (claim.strip() and value.strip()):
        raise SteadError(f"STEAD_OIDC_ROLES: the rule {condition!r} must be a group's name, or CLAIM=VALUE.")
    if not isinstance(grant, dict):
        raise SteadError(f"STEAD_OIDC_ROLES: the rule {condition!r} must give an object, like this: {EXAMPLE}")
    try:
        return Rule(claim.strip(), value.strip(), Grant.model_validate(grant))
    except ValidationError as error:
        raise SteadError(f"STEAD_OIDC_ROLES: in the rule {condition!r}, {explain(error.errors())}") from error


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = {}
    for name, value in pairs:
        if name in found:
            raise ValueError(f"{name!r} is given twice")
        found[name] = value
    return found


def _claim(claims: Mapping[str, Any], name: str) -> Any:
    """The claim of this name, which may be a URL, or else the one at this path, such as `realm_access.roles`."""
    if name in claims:
        return claims[name]
    outer, _, rest = name.partition(".")
    if isinstance(inner := claims.get(outer), dict):
        return _claim(inner, rest)
    return None
