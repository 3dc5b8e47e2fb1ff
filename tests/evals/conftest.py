import pytest
import yaml

from stead.evals import case_files
from stead.evals.servers import Servers
from stead.evals.suite import Suite


@pytest.fixture
def session_servers(servers, service):
    return Servers(servers.postgres.url, servers.temporal.address)


@pytest.fixture
def evaluate(session_servers, tmp_path):
    """Runs cases, given as YAML text or as data, on the session's servers."""

    async def run(cases, *agents, **options):
        path = tmp_path / "cases.yaml"
        path.write_text(cases if isinstance(cases, str) else yaml.safe_dump(cases), encoding="utf-8")
        return await Suite(case_files.load([path]), agents, **options).run(session_servers)

    return run
