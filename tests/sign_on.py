"""Single sign-on for tests: oidc-provider-mock on loopback, and an API that trusts it."""

import json
import threading
import time
import warnings
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from operator import attrgetter

import flask
import httpx2
import pytest
from authlib.oauth2 import OAuth2Request
from joserfc import jwt
from joserfc.jwk import RSAKey
from werkzeug.serving import make_server

from stead.api.app import serving
from tests.harness import Api, unique

CLIENT_ID = "stead"


def _adapt_to_authlib(patch):
    """Authlib 1.10 moved two of a request's fields, and split the method that gives the mock's key and issuer."""
    from oidc_provider_mock._app import OpenIDCode

    def key(extension, client):
        return RSAKey.import_key(extension.get_jwt_config(None)["key"])

    def claims(extension, client):
        return {"iss": extension.get_jwt_config(None)["iss"]}

    for name in ("redirect_uri", "data"):
        patch.setattr(OAuth2Request, name, property(attrgetter(f"payload.{name}")), raising=False)
    patch.setattr(OpenIDCode, "resolve_client_private_key", key)
    patch.setattr(OpenIDCode, "get_client_claims", claims)


class Provider:
    """oidc-provider-mock, which also notes the requests that it gets, and lets a test sign with its key."""

    def __init__(self):
        with warnings.catch_warnings(record=True):  # The mock uses parts of authlib that are deprecated.
            warnings.simplefilter("always")
            import oidc_provider_mock

        self.app = flask.Flask("oidc_provider_mock")
        oidc_provider_mock.init_app(self.app, require_nonce=True)
        self.requests = []
        self.app.before_request(self._note)
        self._server = make_server("127.0.0.1", 0, self.app, threaded=True)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.app.test_client().get("/jwks")

    def _note(self):
        self.requests.append((flask.request.path, flask.request.values.to_dict()))
        self._storage = flask.g.oidc_provider_mock_storage

    @contextmanager
    def running(self):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("AUTHLIB_INSECURE_TRANSPORT", "1")
            _adapt_to_authlib(patch)
            threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
            try:
                yield self
            finally:
                self._server.shutdown()
                self._server.server_close()

    def account(self, name, *groups, **claims):
        """Make or change an account, and return its claims. Its subject is its name."""
        claims = {"email": f"{name}@example.com", "email_verified": True, "name": name, "groups": groups, **claims}
        assert self.app.test_client().put(f"/users/{name}", json=claims).status_code == 204
        return {"sub": name, **claims}

    def rotate_key(self):
        self._storage.jwk = type(self._storage.jwk).generate_key(is_private=True)

    def token(self, account, *, header=None, key=None, **changes):
        """An ID token for this account, with these claims changed. None leaves a claim out."""
        private = self._storage.jwk.as_dict(is_private=True)
        now = int(time.time())
        claims = {"iss": self.url, "aud": CLIENT_ID, "iat": now, "exp": now + 600, **account, **changes}
        claims = {name: value for name, value in claims.items() if value is not None}
        header = header or {"alg": "RS256", "kid": private["kid"]}
        return jwt.encode(header, claims, key or RSAKey.import_key(private))


class SignOn:
    """The provider's groups `reviewers`, `finance`, `submitters` and `admins` get their roles in `tenant`."""

    def __init__(self, service, provider, stack):
        self.provider = provider
        self.tenant = unique("tenant")
        self.rules = {
            "reviewers": {"tenant": self.tenant, "roles": ["review"]},
            "finance": {"tenant": self.tenant, "roles": ["review"], "groups": ["finance"]},
            "submitters": {"tenant": self.tenant, "roles": ["submit"]},
            "admins": {"tenant": self.tenant, "roles": ["admin"]},
        }
        self.url = None
        self._service = service
        self._stack = stack

    def serving(self, **rules):
        """Another API that trusts the provider, with these rules changed."""
        changed = {
            "oidc_issuer": self.provider.url,
            "oidc_client_id": CLIENT_ID,
            "oidc_client_secret": "the client's secret",
            "oidc_roles": json.dumps({**self.rules, **rules}),
        }
        return serving(self._service.settings.model_copy(update=changed), "127.0.0.1", 0, self._service.temporal)

    def account(self, *groups, name="ann", **claims):
        return self.provider.account(unique(name), *groups, **claims)

    def api(self, token, url=None):
        """The API as the holder of this token sees it."""
        api = Api(url or self.url, token)
        self._stack.push_async_callback(api.http.aclose)
        return api

    def browser(self):
        """The API with cookies, and no credentials yet."""
        api = self.api("none")
        del api.http.headers["Authorization"]
        return api

    async def authorize(self, browser, account, **changes):
        """Start a sign-in, with the provider's query changed so. Returns the query that the provider answers with."""
        started = await browser.http.post("/console/sign-on")
        url = httpx2.URL(started.json()["url"]).copy_merge_params(changes)
        answer = await browser.http.post(url, data={"sub": account["sub"]})
        return httpx2.URL(answer.headers["location"]).query.decode()

    async def finish(self, browser, query):
        return await browser.http.post("/console/session", headers={"Authorization": f"Provider {query}"})

    async def sign_in(self, account):
        """The API as this account's session sees it, after the whole code flow. Its `person_id` is set."""
        browser = self.browser()
        session = await self.finish(browser, await self.authorize(browser, account))
        assert session.status_code == 201, session.text
        browser.http.headers["X-CSRF-Token"] = session.json()["csrf"]
        browser.person_id = session.json()["caller"]["key_id"]
        return browser

    async def sign_in_on(self, page, account):
        """Go from the console's sign-in page, through the provider's, and back."""
        await page.get_by_role("button", name="Sign in with single sign-on").click()
        await page.get_by_placeholder("sub").fill(account["sub"])
        await page.get_by_role("button", name="Authorize", exact=True).click()


@asynccontextmanager
async def signing_on(service):
    async with AsyncExitStack() as stack:
        sso = SignOn(service, stack.enter_context(Provider().running()), stack)
        sso.url = await stack.enter_async_context(sso.serving())
        yield sso
