"""Each verifier against its sender's own SDK, or for GitHub against the example in its documentation."""

import base64
import json
import time
from datetime import UTC, datetime

import pytest
import stripe
from slack_sdk.signature import SignatureVerifier
from standardwebhooks import Webhook

from stead.core.errors import Unauthenticated, Unavailable
from stead.triggers.verifiers import Received, Verified, verify

SECRET = "whsec_" + base64.b64encode(b"twenty-four bytes of key").decode()
OTHER = "whsec_" + base64.b64encode(b"some other party's bytes").decode()
BODY = json.dumps({"id": "evt_stripe", "event_id": "evt_slack", "text": "Zoë  paid\n"}, ensure_ascii=False, indent=1)


def by_stripe(secret, body, at):
    signature = stripe.WebhookSignature._compute_signature(f"{at}.{body}", secret)
    header = f"t={at},v1={signature}"
    assert stripe.WebhookSignature.verify_header(body, header, secret, tolerance=None)
    return {"stripe-signature": header}


def by_slack(secret, body, at):
    signature = SignatureVerifier(secret).generate_signature(timestamp=str(at), body=body)
    return {"x-slack-signature": signature, "x-slack-request-timestamp": str(at)}


def by_standard(secret, body, at):
    signature = Webhook(secret).sign("evt_standard", datetime.fromtimestamp(at, UTC), body)
    return {"webhook-id": "evt_standard", "webhook-timestamp": str(at), "webhook-signature": signature}


SIGNERS = {"stripe": by_stripe, "slack": by_slack, "standard": by_standard}
NOW = int(time.time())


def check(verifier, headers, body=BODY, secret=SECRET):
    return verify(verifier, secret, Received(headers, body.encode(), NOW))


@pytest.mark.parametrize("verifier", SIGNERS)
@pytest.mark.parametrize("age", [0, 300, -300])
def test_what_the_senders_sdk_signs_is_accepted_with_its_id(verifier, age):
    assert check(verifier, SIGNERS[verifier](SECRET, BODY, NOW - age)) == Verified(f"evt_{verifier}")


@pytest.mark.parametrize("verifier", SIGNERS)
@pytest.mark.parametrize(
    ("secret", "body", "age", "cause"),
    [
        (OTHER, BODY, 0, "does not match"),
        (SECRET, json.dumps(json.loads(BODY)), 0, "does not match"),
        (SECRET, BODY, 301, "more than 300 s"),
        (SECRET, BODY, -301, "more than 300 s"),
    ],
)
def test_another_secret_another_body_and_another_time_are_refused(verifier, secret, body, age, cause):
    with pytest.raises(Unauthenticated, match=cause):
        check(verifier, SIGNERS[verifier](secret, body, NOW - age))


@pytest.mark.parametrize("verifier", SIGNERS)
@pytest.mark.parametrize("damage", ["", "é", "t=,v1=", "v1,", "²", "9" * 5000, pytest.param(str(NOW + 1), id="later")])
def test_each_header_counts_and_a_damaged_one_is_refused(verifier, damage):
    headers = SIGNERS[verifier](SECRET, BODY, NOW)

    for name in headers:
        with pytest.raises(Unauthenticated):
            check(verifier, headers | {name: damage})


def test_one_right_signature_of_several_is_enough_while_a_secret_is_changed():
    old, new = (by_stripe(secret, BODY, NOW)["stripe-signature"] for secret in (OTHER, SECRET))
    assert check("stripe", {"stripe-signature": f"{old},v0=00,{new.partition(',')[2]}"})
    old, new = (by_standard(secret, BODY, NOW) for secret in (OTHER, SECRET))
    assert check("standard", new | {"webhook-signature": f"{old['webhook-signature']} {new['webhook-signature']}"})


def test_stripes_test_scheme_is_no_signature():
    with pytest.raises(Unauthenticated):
        check("stripe", {"stripe-signature": by_stripe(SECRET, BODY, NOW)["stripe-signature"].replace("v1=", "v0=")})


def test_githubs_documented_example_is_accepted_and_no_other_body():
    signature = "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"
    headers = {"x-hub-signature-256": signature, "x-github-delivery": "72d3162e"}
    secret = "It's a Secret to Everybody"

    assert check("github", headers, "Hello, World!", secret) == Verified("72d3162e")
    with pytest.raises(Unauthenticated):
        check("github", headers, "Hello, World!\n", secret)


def test_slacks_challenge_is_returned_and_its_forms_have_no_id():
    challenge = '{"type": "url_verification", "challenge": "abc"}'
    form = "command=%2Fpay&text=now"

    assert check("slack", by_slack(SECRET, challenge, NOW), challenge) == Verified(None, "abc")
    assert check("slack", by_slack(SECRET, form, NOW), form) == Verified(None)


@pytest.mark.parametrize("header", ["", "Bearer", f"Bearer {OTHER}", f"Basic {SECRET}", SECRET, "Bearer é"])
def test_bearer_takes_only_the_secret(header):
    assert check("bearer", {"authorization": f"bearer {SECRET}", "idempotency-key": "k"}) == Verified("k")
    with pytest.raises(Unauthenticated):
        check("bearer", {"authorization": header})


@pytest.mark.parametrize("secret", ["whsec_", "not base64!", "é"])
def test_standard_secret_that_holds_no_key_verifies_nothing(secret):
    with pytest.raises(Unavailable, match="whsec_ and base64"):
        check("standard", by_standard(SECRET, BODY, NOW), secret=secret)
