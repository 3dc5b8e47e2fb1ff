"""Reaching Temporal by TLS with an API key or a certificate, through a proxy in front of the real server."""

import os

import pytest
from temporalio.api.workflowservice.v1 import RegisterNamespaceRequest

from stead import SteadError
from stead.api.app import serving
from stead.temporal import Temporal
from stead.testing import FakeModel
from tests.harness import Harness, eventually, make_agent, unique
from tests.temporal_proxy import KEY, READ_ONLY_KEY, SERVER_NAME, Proxy


@pytest.fixture(scope="module")
def proxy(servers, tmp_path_factory):
    with Proxy(tmp_path_factory.mktemp("proxy"), servers.temporal.address) as proxy:
        yield proxy


@pytest.fixture
def connect(proxy, service, monkeypatch):
    """Connects by Temporal's variables: those that work, but for the changes given. None unsets one."""
    monkeypatch.chdir(proxy.folder)

    def connect(**changes):
        working = {
            "CONFIG_FILE": os.devnull,
            "ADDRESS": "127.0.0.1:{proxy.port}",
            "API_KEY": KEY,
            "TLS_SERVER_CA_CERT_PATH": "ca.pem",
            "TLS_SERVER_NAME": SERVER_NAME,
        }
        for name, value in (working | changes).items():
            if value is not None:
                monkeypatch.setenv(f"TEMPORAL_{name}", value.format(proxy=proxy))
        return Temporal.connect(service.settings)

    return connect


async def test_run_in_a_namespace_without_search_attributes_goes_over_tls_with_the_key_on_every_call(
    service, proxy, connect, caplog
):
    namespace, earlier = unique("shop.a1b2c"), len(proxy.calls())
    register = RegisterNamespaceRequest(namespace=namespace, workflow_execution_retention_period={"seconds": 86400})
    await service.temporal.client.workflow_service.register_namespace(register)

    async def connected():
        try:
            return await connect(NAMESPACE=namespace)
        except SteadError as error:
            assert "has no namespace" in str(error)

    temporal = await eventually(connected)
    with FakeModel() as model:
        async with serving(service.settings, "127.0.0.1", 0, temporal) as url:
            stead = Harness(url, service.settings, temporal, model, service.db)
            try:
                ready = await stead.http.get("/readyz")
                run = await stead.play(make_agent(), ["Done."])
            finally:
                await stead.close()

    methods, keys = map(set, zip(*proxy.calls()[earlier:], strict=True))
    assert (ready.status_code, run["status"], keys) == (200, "resolved", {f"Bearer {KEY}"})
    assert {"AddSearchAttributes", "StartWorkflowExecution", "PollWorkflowTaskQueue"} <= methods
    assert "Register the Keyword attributes SteadAgent" in caplog.text


async def test_client_certificate_serves_in_place_of_a_key(connect, proxy):
    certificate = {"TLS_CLIENT_CERT_PATH": "client.pem", "TLS_CLIENT_KEY_PATH": "client.key"}
    await (await connect(ADDRESS="127.0.0.1:{proxy.mutual_port}", API_KEY=None, **certificate)).ping()

    assert ["DescribeNamespace", None] in proxy.calls()


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"API_KEY": "hunter2"}, "The key is not valid.*TEMPORAL_API_KEY"),
        ({"API_KEY": None}, "TEMPORAL_API_KEY"),
        ({"NAMESPACE": "absent"}, "no namespace 'absent'"),
        ({"TLS": "false"}, "TEMPORAL_TLS=true"),
        ({"TLS_SERVER_NAME": "other.test"}, "TEMPORAL_TLS_SERVER_NAME"),
        ({"TLS_SERVER_CA_CERT_PATH": None}, "TEMPORAL_TLS_SERVER_CA_CERT_PATH"),
        ({"TLS_SERVER_CA_CERT_PATH": "absent.pem"}, "absent.pem"),
        ({"ADDRESS": "127.0.0.1:{proxy.mutual_port}"}, "TEMPORAL_TLS_CLIENT_CERT_PATH"),
        ({"PROFILE": "absent"}, "profile.*absent"),
    ],
)
async def test_failure_to_connect_names_its_cause(connect, changes, named):
    with pytest.raises(SteadError, match=named) as raised:
        await connect(**changes)

    assert not any(secret in str(raised.value) for secret in (KEY, "hunter2", "\n"))


async def test_key_without_write_access_is_named_when_a_worker_starts(connect):
    with pytest.raises(SteadError, match="needs write access"):
        await (await connect(API_KEY=READ_ONLY_KEY)).schedule_janitor(unique("queue"), 10)


async def test_development_server_is_reached_whatever_the_variables_say(connect, service, servers):
    await connect()

    await (await Temporal.connect(service.settings, servers.temporal.address)).ping()
