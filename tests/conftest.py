"""Real servers, started once for each pytest process."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from hypothesis import settings as hypothesis_settings

from stead.api.app import serving
from stead.local.postgres import Postgres
from stead.local.temporal import Temporal as TemporalServer
from stead.settings import Settings
from stead.store.database import Database
from stead.temporal import Temporal
from stead.testing import FakeModel
from tests.harness import OPERATOR_KEY, Harness
from tests.sign_on import signing_on

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")

# No test may reach a server, or spend on a key, that the developer's shell names.
for name in set(os.environ) - {"STEAD_CACHE", "STEAD_CONDA_MIRROR"}:
    if name.startswith(("STEAD_", "TEMPORAL_", "ANTHROPIC_", "OPENAI_", "OTEL_")):
        del os.environ[name]


@pytest.fixture(scope="session")
def servers(tmp_path_factory):
    home = tmp_path_factory.mktemp("servers")
    with ExitStack() as held, ThreadPoolExecutor() as pool:
        postgres, temporal = pool.map(held.enter_context, [Postgres(home / "pg"), TemporalServer(home / "temporal")])
        yield SimpleNamespace(postgres=postgres, temporal=temporal)


@pytest.fixture(scope="session")
async def service(servers):
    settings = Settings(
        database_url=servers.postgres.url,
        api_key=OPERATOR_KEY,
        temporal_ui_url=servers.temporal.ui_url,
        encryption_key="an encryption key for the tests only",
        janitor_seconds=0,
        drain_seconds=0.2,
    )
    temporal = await Temporal.connect(settings, servers.temporal.address)
    db = await Database.connect(settings.database_url, key=settings.encryption_key)
    async with serving(settings, "127.0.0.1", 0, temporal) as url:
        yield SimpleNamespace(url=url, settings=settings, temporal=temporal, db=db)
    await db.close()


@pytest.fixture
async def stead(service):
    """A test fails if the model had to refuse a request, unless it clears `stead.model.refused`."""
    with FakeModel() as model:
        harness = Harness(service.url, service.settings, service.temporal, model, service.db)
        yield harness
        await harness.close()
        assert model.refused == []


@pytest.fixture(scope="session")
async def sso(service):
    """A real OpenID provider, and a second API on the same database that trusts it."""
    async with signing_on(service) as sso:
        yield sso


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Some tests log lone surrogates on purpose, which xdist cannot send between its processes."""
    report = yield
    report.sections = [(name, text.encode(errors="backslashreplace").decode()) for name, text in report.sections]
    return report
