import inspect

import pytest

from stead.testing import make_context
from stead.tools.bound_tool import BoundTool
from tests.loopback import Site


@pytest.fixture
def site():
    with Site() as site:
        yield site


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "workspace").mkdir()
    return tmp_path / "workspace"


@pytest.fixture
def call(workspace):
    """Call a toolset's tool as the worker does, through its schema."""

    async def call(toolset, name, **arguments):
        bound = BoundTool(next(tool for tool in toolset.tools if tool.name == name))
        result = bound.call(make_context(workspace=workspace), bound.parse(arguments))
        return await result if inspect.isawaitable(result) else result

    return call
