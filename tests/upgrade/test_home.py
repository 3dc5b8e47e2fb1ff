"""A release fills a home and stops. The current code opens it."""

import json
import threading
from dataclasses import replace
from types import SimpleNamespace

import pytest
from standardwebhooks import Webhook

from stead.testing import Reply
from tests.upgrade import scenarios
from tests.upgrade.deployment import FOLDER, deployed, run_command, until
from tests.upgrade.records import differences, read_everything, read_run, workflow_workers
from tests.upgrade.releases import CURRENT
from tests.upgrade.scenarios import CALL, RESOLVED, STALLED_WRITE, Scenario
from tests.upgrade.tenant import (
    TENANT,
    Api,
    assert_all_played_out,
    assert_played_out,
    create_tenant,
    operator_of,
    writes_of,
)

STALLED_MODEL = Scenario("stalled model", [], ["before"])
ACCEPTED = (204, {}, b"")
UNAVAILABLE = (503, {}, b"")


@pytest.fixture(scope="module")
def home(release, tmp_path_factory):
    """A home that the release filled, served by the current code. No test here depends on another."""
    with deployed(tmp_path_factory.mktemp("home")) as deployment:
        home = SimpleNamespace(deployment=deployment)
        stack = deployment.up(release)
        worker = deployment.worker(release)
        configure_tenant(home)
        leave_ended_runs(home)
        home.runs = home.app.start_all()
        deployment.stead(release, "eval", "record", home.ended["approved"], "-o", "recorded.yaml")
        kill_in_mid_work(home, worker)
        home.before = read_everything(home.app)
        home.keyed_requests = list(home.app.keyed_requests)
        home.histories_of_long_run = len(workflow_workers(deployment, home.runs["long"]))
        stack.stop()

        deployment.up(CURRENT)
        home.after = read_everything(home.app)
        deployment.receiver.pages["/late"] = ACCEPTED
        deployment.worker(CURRENT)
        yield home


def configure_tenant(home):
    """Store keys, secrets, limits, a retention, a webhook and a memory."""
    operator = operator_of(home.deployment)
    receiver = home.deployment.receiver
    home.app = create_tenant(home.deployment)
    home.submit_key = operator.call("POST", "keys", {"tenant": TENANT, "name": "chat", "roles": ["submit"]})
    home.revoked_key = operator.call("POST", "keys", {"tenant": TENANT, "name": "gone", "roles": ["admin"]})
    operator.call("DELETE", f"keys/{home.revoked_key['id']}")
    operator.call("PUT", f"tenants/{TENANT}/limits", {"usd_per_day": "500", "usd_per_user_per_day": "100"})
    home.app.call("PUT", f"tenants/{TENANT}/retention", {"days": 365})
    home.app.call("PUT", "secrets/PAYMENTS_KEY", {"value": "the-key-of-cy"}, user="cy")
    home.app.call("POST", "memories", {"user": "ann", "kind": "procedure", "text": "Greet Ann in French."})
    receiver.pages["/events"] = ACCEPTED
    home.webhook = home.app.call("POST", "webhooks", {"url": f"{receiver.url}/events"})


def leave_ended_runs(home):
    """Leave runs that were approved, cancelled, undone, erased, held and forked, and some to go on from."""
    app = home.app
    home.ended = {name: app.play(RESOLVED) for name in ("undone", "erased", "to undo", "to continue", "to fork")}
    home.ended["approved"] = app.play(CALL)
    app.undo(home.ended["undone"])
    app.call("DELETE", f"runs/{home.ended['erased']}")
    app.call("PUT", f"runs/{home.ended['approved']}/hold")
    app.ended(app.post_once(f"runs/{home.ended['to fork']}/fork", {"step": 1}))
    app.ended(app.post_once(f"runs/{app.play(RESOLVED)}/messages", {"text": "Thanks."}))
    cancelled = app.submit(CALL)
    app.open_review(cancelled)
    app.call("POST", f"runs/{cancelled}/cancel")
    until(lambda: app.get(f"runs/{cancelled}")["ended_at"], "the cancelled run's end")


def kill_in_mid_work(home, worker):
    """Kill the worker during a write and a model call, with a delivery still to make. Then queue one more run."""
    app = home.app
    deployment = home.deployment
    asked = threading.Event()

    def stall_once(request):
        if asked.is_set():
            return "Done."
        asked.set()
        return Reply("Too late.", delay=600)

    deployment.model.script([scenarios.send("before"), stall_once], match=STALLED_MODEL.goal)
    home.interrupted = {STALLED_MODEL.name: app.submit(STALLED_MODEL)}
    until(asked.is_set, "the model call")
    until(lambda: app.items("memories", key="city"), "the remembered fact")

    deployment.receiver.pages["/late"] = UNAVAILABLE
    home.late_webhook = app.call("POST", "webhooks", {"url": f"{deployment.receiver.url}/late"})
    home.late_run = app.play(RESOLVED)
    deliveries = f"webhooks/{home.late_webhook['id']}/deliveries"
    until(lambda: app.items(deliveries)[0]["response_status"], "the refused delivery")

    home.interrupted[STALLED_WRITE.name] = app.submit(STALLED_WRITE)
    until(lambda: "in flight" in [write["text"] for write in deployment.journal()], "the write")
    worker.kill()
    home.interrupted[RESOLVED.name] = app.submit(RESOLVED)


def run_released_app(release, home, *arguments):
    env = {"STEAD_URL": home.app.url, "STEAD_API_KEY": home.app.key}
    script = FOLDER / "released_app.py"
    return json.loads(run_command([release.python, "-P", script, *arguments], home.deployment.folder, env))


def signed_endings(webhook, requests, path):
    """The ids of the runs whose endings were posted to `path`. A wrong signature raises."""
    verifier = Webhook(webhook["secret"])
    events = [verifier.verify(request.body, dict(request.headers)) for request in requests if request.path == path]
    return [event["data"]["run_id"] for event in events if event["type"] == "run.ended"]


def test_release_left_every_kind_of_open_review(home):
    kinds = {review["kind"] for review in home.before["reviews"] if review["status"] == "open"}

    assert kinds == {"call", "plan", "question", "outcome", "budget"}


def test_release_left_a_run_past_its_first_history(home):
    assert home.histories_of_long_run > 1


def test_release_left_a_write_in_flight(home):
    run = home.before["runs"][home.interrupted[STALLED_WRITE.name]]["run"]

    assert [effect["outcome"] for effect in run["effects"]] == ["pending"]


def test_every_record_reads_the_same(home):
    assert differences(home.before, home.after) == []


def test_waiting_runs_finish_with_each_write_made_once(home):
    home.app.finish_all(home.runs)

    assert_all_played_out(home.deployment, home.app, home.runs)


@pytest.mark.parametrize("scenario", [STALLED_WRITE, STALLED_MODEL, RESOLVED], ids=["write", "model call", "queued"])
def test_interrupted_run_finishes_with_each_write_made_once(home, scenario):
    run = home.app.ended(home.interrupted[scenario.name])

    assert_played_out(home.deployment, run, scenario)


def test_repeated_requests_get_their_first_answers(home):
    for path, body, key, first_id in home.keyed_requests:
        if first_id != home.ended["erased"]:
            assert home.app.call("POST", path, body, idempotency_key=key)["id"] == first_id


def test_ended_run_can_be_undone(home):
    home.app.undo(home.ended["to undo"])

    run = home.app.get(f"runs/{home.ended['to undo']}")
    assert [write["text"] for write in writes_of(home.deployment, run)] == ["hello", "undo hello"]


def test_conversation_goes_on(home):
    next_run = home.app.post_once(f"runs/{home.ended['to continue']}/messages", {"text": "Thanks."})

    assert home.app.ended(next_run)["output"] == "You are welcome."


def test_ended_run_can_be_forked(home):
    fork = home.app.ended(home.app.post_once(f"runs/{home.ended['to fork']}/fork", {"step": 1}))

    assert fork["output"] == "Done."
    assert writes_of(home.deployment, fork) == []


def test_memory_is_recalled(home):
    goal = "Who lives in Lyon?"
    home.deployment.model.script(lambda request: request.goal, match=goal)

    run = home.app.ended(home.app.post_once("runs", {"agent": "concierge", "goal": goal, "user": "ann"}))

    assert "Ann lives in Lyon." in run["output"]


def test_users_own_secret_still_comes_first(home):
    scenario = replace(CALL, options={"user": "cy"}, writes=["before", "10 USD with the-key-of-cy", "after"])

    assert_played_out(home.deployment, home.app.ended(home.app.play(scenario)), scenario)


def test_keys_keep_their_roles(home):
    chat = Api(home.app.url, home.submit_key["key"])
    revoked = Api(home.app.url, home.revoked_key["key"])

    assert chat.send("GET", "runs").status_code == 200
    assert chat.send("GET", "secrets").status_code == 403
    assert revoked.send("GET", "runs").status_code == 401


def test_webhook_signs_new_events_with_its_old_secret(home):
    run_id = home.app.play(RESOLVED)

    until(lambda: run_id in signed_endings(home.webhook, home.deployment.receiver.requests, "/events"), "run.ended")


def test_pending_delivery_is_made(home):
    (pending,) = home.before["deliveries"][home.late_webhook["id"]]

    def delivered():
        deliveries = home.app.items(f"webhooks/{home.late_webhook['id']}/deliveries")
        return pending["id"] in [delivery["id"] for delivery in deliveries if delivery["status"] == "delivered"]

    assert pending["status"] == "pending"
    until(delivered, "the delivery")
    assert home.late_run in signed_endings(home.late_webhook, home.deployment.receiver.requests, "/late")


def test_released_client_takes_a_run_through_its_life(release, home):
    seen = run_released_app(release, home, "act", CALL.goal)

    trace = home.app.items(f"runs/{seen['run_id']}/events")
    last_seq = next(event["seq"] for event in trace if event["type"] == "run_ended")
    assert seen["streamed"][:last_seq] == list(range(1, last_seq + 1))
    assert seen["second decision"] == 409
    assert seen["fork"] == "cancelled"
    assert seen["undone"] == 2


def test_released_client_parses_every_record_that_the_current_code_writes(release, home):
    runs = home.app.start_all()
    while_waiting = run_released_app(release, home, "read")
    home.app.finish_all(runs)
    runs |= {scenario.name: home.app.play(scenario) for scenario in scenarios.NEWER}
    after_ending = run_released_app(release, home, "read")

    for scenario in scenarios.WAITING:
        (review,) = while_waiting[runs[scenario.name]]["run"]["reviews"]
        assert review["kind"] == scenario.review
    for scenario in [*scenarios.WAITING, *scenarios.NEWER]:
        run_id = runs[scenario.name]
        assert differences(after_ending[run_id], read_run(home.app, run_id)) == []


@pytest.mark.parametrize("command", ["runs", "reviews", "agents", "stats", "show", "memory list"])
def test_released_command_reads_from_the_current_api(release, home, command):
    arguments = command.split()
    if command == "show":
        arguments.append(home.runs["sub-agent"])
    expected = {"reviews": home.app.open_review(home.app.submit(CALL))["id"], "show": "manager", "memory list": "Lyon"}

    said = home.deployment.stead(release, *arguments, STEAD_URL=home.app.url, STEAD_API_KEY=home.app.key, COLUMNS="250")

    assert expected.get(command, "clerk") in said


def test_case_that_the_release_recorded_replays(home):
    said = home.deployment.stead(CURRENT, "eval", "recorded.yaml", "--agents", "agents.py", "--scripted")

    assert "1 of 1 cases passed" in said


def test_no_process_logged_an_error(home):
    assert home.deployment.logged_errors() == []
