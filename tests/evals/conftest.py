from urllib.parse import urlsplit

import pytest
import yaml

from stead.evals import case_files
from stead.evals.servers import Servers
from stead.evals.suite import Suite
from stead.model.messages_api import MessagesModel


@pytest.fixture(scope="session")
async def session_servers(servers, service):
    """A database of its own, since the session's is encrypted and an eval has no key."""
    async with service.db.connection() as connection:
        await connection.execute("CREATE DATABASE evals")
    return Servers(urlsplit(servers.postgres.url)._replace(path="/evals").geturl(), servers.temporal.address)


@pytest.fixture
async def model(stead):
    live = MessagesModel(api_key="test", base_url=stead.model.url)
    yield live
    await live.close()


@pytest.fixture
def evaluate(session_servers, tmp_path):
    """Runs cases, given as YAML text or as data, on the session's servers."""

    async def run(cases, *agents, **options):
        path = tmp_path / "cases.yaml"
        path.write_text(cases if isinstance(cases, str) else yaml.safe_dump(cases), encoding="utf-8")
        return await Suite(case_files.load([path]), agents, **options).run(session_servers)

    return run
