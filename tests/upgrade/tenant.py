"""A tenant's app: plays scenarios through the REST API, and checks what came of them."""

import uuid

import httpx2

from tests.upgrade import scenarios
from tests.upgrade.deployment import PATIENCE_SECONDS, until

TENANT = "acme"


class Api:
    """Plain HTTP with one key. It never retries, so that a single 500 fails the test."""

    def __init__(self, url, key):
        self.url = url
        self.key = key
        self.keyed_requests = []
        """Each request that carried an idempotency key, with the id that it was answered with."""

    def send(self, method, path, body=None, *, idempotency_key=None, **query):
        headers = {"Authorization": f"Bearer {self.key}"}
        if idempotency_key:
            headers["Idempotency-Key"] = idempotency_key
        # Without `verify`, each request would load the certificates, which plain HTTP has no use for.
        options = {"timeout": PATIENCE_SECONDS, "trust_env": False, "verify": False}
        return httpx2.request(method, f"{self.url}/v1/{path}", json=body, params=query, headers=headers, **options)

    def call(self, method, path, body=None, **options):
        response = self.send(method, path, body, **options)
        assert response.is_success, f"{method} {path} answered {response.status_code}: {response.text}"
        return response.json() if response.content else None

    def get(self, path, **query):
        return self.call("GET", path, **query)

    def items(self, path, **query):
        page = self.get(path, **query)
        items = page["items"]
        while page["next"]:
            page = self.get(path, cursor=page["next"], **query)
            items += page["items"]
        return items

    def post_once(self, path, body=None):
        """POST with a new idempotency key, and return the id of the run or review in the answer."""
        key = uuid.uuid4().hex
        record_id = self.call("POST", path, body, idempotency_key=key)["id"]
        self.keyed_requests.append((path, body, key, record_id))
        return record_id

    def submit(self, scenario):
        return self.post_once("runs", {"agent": scenario.agent, "goal": scenario.goal, **scenario.options})

    def open_review(self, run_id):
        """Wait for the run's one open review."""

        def look():
            run = self.get(f"runs/{run_id}")
            assert run["ended_at"] is None, f"{run['goal']} ended with no review: {run['reason']}, {run['detail']}"
            return run["reviews"]

        (review,) = until(look, f"a review of {run_id}")
        return review

    def decide(self, scenario, run_id):
        review = self.open_review(run_id)
        assert review["kind"] == scenario.review
        self.post_once(f"reviews/{review['id']}/decision", scenario.decision)

    def ended(self, run_id):
        """Wait for the run's end. A review on the way is one that nobody would decide, so it fails at once."""

        def look():
            run = self.get(f"runs/{run_id}")
            assert run["reviews"] == [], f"{run['goal']} asks again: {run['reviews']}"
            return run["ended_at"] and run

        return until(look, f"the end of {run_id}")

    def play(self, scenario):
        """Take a new run to its end, and return its id."""
        run_id = self.submit(scenario)
        if scenario.review:
            self.decide(scenario, run_id)
        self.ended(run_id)
        return run_id

    def start_all(self):
        """Bring a run of every scenario to its review or its end. Returns their ids, by the scenarios' names."""
        runs = {scenario.name: self.submit(scenario) for scenario in [*scenarios.ENDING, *scenarios.WAITING]}
        for scenario in scenarios.ENDING:
            self.ended(runs[scenario.name])
        for scenario in scenarios.WAITING:
            self.open_review(runs[scenario.name])
        return runs

    def finish_all(self, runs):
        """Decide the reviews that `start_all` left open, and wait for the endings."""
        for scenario in scenarios.WAITING:
            self.decide(scenario, runs[scenario.name])
        for run_id in runs.values():
            self.ended(run_id)

    def undo(self, run_id):
        self.post_once(f"runs/{run_id}/undo")
        until(lambda: self.get(f"runs/{run_id}")["undo"]["status"] == "finished", f"the undo of {run_id}")


def operator_of(deployment):
    return Api(deployment.stack["STEAD_URL"], deployment.stack["STEAD_API_KEY"])


def create_tenant(deployment):
    """Give the tenant its key and its secret, and return its app."""
    wanted = {"tenant": TENANT, "name": "app", "roles": ["submit", "review", "admin"], "groups": ["finance"]}
    issued = operator_of(deployment).call("POST", "keys", wanted)
    app = Api(deployment.stack["STEAD_URL"], issued["key"])
    app.call("PUT", "secrets/PAYMENTS_KEY", {"value": scenarios.SECRET})
    return app


def writes_of(deployment, run):
    """The journal's entries for a run and its sub-agents."""
    family = [run["id"], *run["children"]]
    return [entry for entry in deployment.journal() if entry["run_id"] in family]


def assert_played_out(deployment, run, scenario):
    """Check the run's ending, that each write was made once and in order, and that the ledger agrees."""
    writes = writes_of(deployment, run)
    ledger = [(effect["idempotency_key"], effect["outcome"]) for effect in run["effects"]]
    assert (run["status"], run["reason"]) == scenario.ending, f"{scenario.name}: {run['detail']}"
    assert [write["text"] for write in writes] == scenario.writes, scenario.name
    assert ledger == [(write["key"], "done") for write in writes], scenario.name


def assert_all_played_out(deployment, app, runs):
    for scenario in [*scenarios.ENDING, *scenarios.WAITING]:
        assert_played_out(deployment, app.ended(runs[scenario.name]), scenario)
