import json

import pytest

from stead.core.errors import SteadError
from stead.identity.roles import EXAMPLE, Rules
from stead.identity.sign_on import SignOn
from stead.settings import Settings

RULES = Rules.parse(
    json.dumps(
        {
            "finance-team": {"roles": ["review"], "groups": ["finance"]},
            "email=Ann@example.com": {"roles": ["admin", "review"]},
            "realm_access.roles=support": {"tenant": "acme", "roles": ["submit"]},
            "https://example.com/team=a=b": {"tenant": "globex", "roles": ["review"]},
        }
    )
)


@pytest.mark.parametrize(
    ("claims", "expected"),
    [
        ({"groups": ["sales", "finance-team"]}, ("default", ("review",), ("finance",))),
        ({"groups": "finance-team", "email": "ann@EXAMPLE.com"}, ("default", ("review", "admin"), ("finance",))),
        ({"realm_access": {"roles": ["support"]}}, ("acme", ("submit",), ())),
        ({"realm_access": {"roles": ["support"]}, "groups": ["finance-team"]}, ("default", ("review",), ("finance",))),
        ({"https://example.com/team": "a=b"}, ("globex", ("review",), ())),
        ({"groups": "not-finance-team"}, None),
        ({"groups": {"finance-team": False}, "realm_access": ["support"], "roles": ["finance-team"]}, None),
        ({}, None),
    ],
)
def test_claims_get_the_first_matching_tenant_and_all_its_matching_rules(claims, expected):
    access = RULES.access(claims)

    assert (access and (access.tenant, access.roles, access.groups)) == expected


@pytest.mark.parametrize(
    ("changed", "told"),
    [
        ({"oidc_issuer": None}, "Set STEAD_OIDC_ISSUER"),
        ({"oidc_issuer": "http://localhost.example.com"}, "Only loopback may use http://"),
        ({"oidc_client_id": None}, "Set STEAD_OIDC_CLIENT_ID"),
        ({"oidc_roles": None}, "Set STEAD_OIDC_ROLES"),
        ({"oidc_roles": "finance=review"}, "not valid JSON"),
        ({"oidc_roles": "[]"}, "must be a JSON object"),
        ({"oidc_roles": '{"a": {"roles": ["admin"]}, "a": {}}'}, "'a' is given twice"),
        ({"oidc_roles": '{"a": ["review"]}'}, "the rule 'a' must give an object"),
        ({"oidc_roles": '{"email=": {"roles": ["admin"]}}'}, "CLAIM=VALUE"),
        ({"oidc_roles": '{"a": {"roles": ["approve"]}}'}, "in the rule 'a', roles.*'review'"),
        ({"oidc_roles": '{"a": {"roles": ["review"], "group": "finance"}}'}, "in the rule 'a', group"),
    ],
)
def test_a_wrong_setting_is_named(changed, told):
    settings = {"oidc_issuer": "https://login.example.com", "oidc_client_id": "stead", "oidc_roles": EXAMPLE}

    with pytest.raises(SteadError, match=told):
        SignOn.of(Settings(**settings | changed))
