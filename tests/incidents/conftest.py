import pytest

from tests.api.world import ROLES
from tests.harness import unique


@pytest.fixture
async def ann(stead):
    """An admin of a tenant of her own, so that her pauses hold no other test's runs."""
    return await stead.key_for(unique("tenant"), ROLES, name="Ann")
