"""A rolling deploy: the current code migrates the schema under a busy release, and then works beside it."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from tests.upgrade import scenarios
from tests.upgrade.deployment import deployed, until
from tests.upgrade.records import differences, read_run, table_columns, workflow_workers
from tests.upgrade.releases import CURRENT
from tests.upgrade.scenarios import CALL
from tests.upgrade.tenant import Api, assert_all_played_out, assert_played_out, create_tenant, writes_of


@pytest.fixture(scope="module")
def deploy(release, tmp_path_factory):
    """Carry a whole deploy out, and keep what the tests look at."""
    with deployed(tmp_path_factory.mktemp("rolling")) as deployment:
        deploy = SimpleNamespace(deployment=deployment, runs={})

        # The release starts first, since it refuses to start on a newer schema.
        deployment.up(release)
        released_worker = deployment.worker(release)
        released_api = create_tenant(deployment)
        deploy.runs["before"] = released_api.start_all()
        deploy.columns_before = table_columns(deployment)

        with traffic(released_api) as wait_for_more_runs:
            wait_for_more_runs()
            deployment.stead(CURRENT, "migrate")
            deploy.busy_runs = wait_for_more_runs()
        deploy.columns_after = table_columns(deployment)

        current_api = Api(deployment.second_api(CURRENT), released_api.key)
        deployment.worker(CURRENT)
        current_api.finish_all(deploy.runs["before"])
        deploy.runs["during"] = current_api.start_all()
        released_api.finish_all(deploy.runs["during"])
        deploy.crossing_run = until(lambda: try_to_cross(deployment, current_api), "a workflow to change workers twice")

        deploy.runs["after"] = released_api.start_all()
        released_worker.stop()
        current_api.finish_all(deploy.runs["after"])

        deploy.released_api = released_api
        deploy.current_api = current_api
        yield deploy


@contextmanager
def traffic(app):
    """Keep two runs going at all times. Yields a function that waits for four more, and returns the list of all."""
    finished = []
    stopping = threading.Event()

    def keep_playing():
        while not stopping.is_set():
            finished.append(app.play(CALL))

    def wait_for_more_runs():
        wanted = len(finished) + 4
        until(lambda: len(finished) >= wanted or any(player.done() for player in players), "more runs")
        return finished

    with ThreadPoolExecutor() as pool:
        players = [pool.submit(keep_playing) for _ in range(2)]
        try:
            yield wait_for_more_runs
        finally:
            stopping.set()
    for player in players:
        player.result()


def went_there_and_back(workers):
    """Whether work moved from one of two workers to the other, and back."""
    return len(list(itertools.groupby(workers))) >= 3


def try_to_cross(deployment, app):
    """Play a run of many writes, and return it if both its writes and its workflow went there and back.

    Temporal chooses the worker for each task, so it may take several runs.
    """
    run = app.ended(app.play(scenarios.LONG))
    assert_played_out(deployment, run, scenarios.LONG)
    writers = [write["side"] for write in writes_of(deployment, run)]
    drivers = itertools.chain.from_iterable(workflow_workers(deployment, run["id"]))
    if went_there_and_back(writers) and went_there_and_back(drivers):
        return run
    return None


def test_migration_leaves_the_columns_of_released_tables_alone(deploy):
    """A change breaks the release's prepared `SELECT *`, but traffic shows that only if it is inside a transaction."""
    assert differences(deploy.columns_before, deploy.columns_after) == []


def test_release_keeps_serving_through_the_migration(deploy):
    assert len(deploy.busy_runs) >= 8
    for run_id in deploy.busy_runs:
        assert_played_out(deploy.deployment, deploy.released_api.ended(run_id), CALL)


@pytest.mark.parametrize("stage", ["before", "during", "after"])
def test_runs_of_each_stage_finish_with_each_write_made_once(deploy, stage):
    assert_all_played_out(deploy.deployment, deploy.current_api, deploy.runs[stage])


def test_one_run_crosses_in_both_directions(deploy):
    writers = [write["side"] for write in writes_of(deploy.deployment, deploy.crossing_run)]

    assert set(itertools.pairwise(writers)) >= {("released", "current"), ("current", "released")}


@pytest.mark.parametrize("stage", ["before", "during", "after"])
def test_both_apis_read_the_same_records(deploy, stage):
    for scenario in scenarios.WAITING:
        run_id = deploy.runs[stage][scenario.name]
        assert differences(read_run(deploy.released_api, run_id), read_run(deploy.current_api, run_id)) == []


@pytest.mark.parametrize("scenario", scenarios.NEWER, ids=lambda scenario: scenario.name)
def test_released_api_reads_what_only_the_current_code_writes(deploy, scenario):
    run_id = deploy.current_api.play(scenario)

    assert_played_out(deploy.deployment, deploy.released_api.ended(run_id), scenario)
    assert differences(read_run(deploy.released_api, run_id), read_run(deploy.current_api, run_id)) == []


def test_no_process_logged_an_error(deploy):
    assert deploy.deployment.logged_errors() == []
