import psutil
import pytest
from temporalio.client import Client
from temporalio.common import SearchAttributeKey, SearchAttributePair, TypedSearchAttributes

from stead.core.errors import SteadError
from stead.local import ports
from stead.local.temporal import SEARCH_ATTRIBUTES, Temporal


@pytest.fixture(scope="module")
def temporal(tmp_path_factory):
    server = Temporal(tmp_path_factory.mktemp("temporal") / "odd name #1?")
    server.start()
    yield server
    server.kill()


def test_serves_its_web_ui_and_listens_on_loopback_only(temporal):
    assert ports.answers(temporal.ui_port, "/")
    sockets = psutil.Process(temporal.pid).net_connections()
    assert {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN} == {"127.0.0.1"}


async def test_workflow_and_its_search_attributes_survive_a_kill(temporal):
    pairs = [SearchAttributePair(SearchAttributeKey.for_keyword(name), "x") for name in SEARCH_ATTRIBUTES]
    client = await Client.connect(temporal.address)
    await client.start_workflow("Any", id="kept", task_queue="none", search_attributes=TypedSearchAttributes(pairs))
    temporal.kill()
    temporal.start()
    described = await (await Client.connect(temporal.address)).get_workflow_handle("kept").describe()
    assert all(described.typed_search_attributes[pair.key] == "x" for pair in pairs)


def test_web_ui_is_a_thousand_above_a_chosen_port(tmp_path):
    assert Temporal(tmp_path, 7233).ui_url == "http://127.0.0.1:8233"


def test_failed_start_shows_what_the_server_said(tmp_path):
    (tmp_path / "temporal.db").write_text("This is no SQLite file. " * 100)
    with pytest.raises(SteadError, match=r"(?s)Temporal exited .* while starting.*not a database"):
        Temporal(tmp_path).start()
