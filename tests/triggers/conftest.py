import pytest

from stead.engine.triggers import syncing
from tests.harness import unique


@pytest.fixture(autouse=True)
def quick_checks(monkeypatch):
    monkeypatch.setattr(syncing, "_SYNC_SECONDS", 0.2)
    monkeypatch.setattr(syncing, "_CHECK_EVERY", syncing.timedelta(seconds=0.5))
    monkeypatch.setattr("stead.engine.lease.Lease.is_steady", True)


@pytest.fixture
def tenant():
    return unique("tenant")


@pytest.fixture
async def owner(stead, tenant):
    return await stead.key_for(tenant, roles=("submit", "review", "admin"))
