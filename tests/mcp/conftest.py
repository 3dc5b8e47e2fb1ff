import json
import subprocess
import sys
from pathlib import Path

import pytest

from stead import MCP
from stead.local import ports
from tests.harness import eventually
from tests.mcp.hosted import Hosted


class DemoServer:
    def __init__(self, folder):
        self.folder = folder
        self.command = [sys.executable, str(Path(__file__).with_name("demo_server.py")), str(folder)]
        self.port = ports.reserve()
        self._process = None
        self.lists("look", "send")

    def lists(self, *tools):
        (self.folder / "tools.json").write_text(json.dumps([{"name": t} if isinstance(t, str) else t for t in tools]))

    @property
    def calls(self):
        """Each call's tool, and the server's pid."""
        log = self.folder / "calls.log"
        return [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []

    def over_stdio(self, **settings):
        return MCP(command=self.command, **settings)

    def over_http(self, **settings):
        return MCP(url=f"http://127.0.0.1:{self.port}/mcp", headers={"Authorization": "Bearer open-sesame"}, **settings)

    async def listen(self, *flags):
        self.stop()
        self._process = subprocess.Popen([*self.command, str(self.port), *flags])
        await eventually(lambda: not ports.is_free(self.port))

    def stop(self):
        if self._process:
            self._process.kill()
            self._process.wait()


@pytest.fixture
def demo(tmp_path):
    server = DemoServer(tmp_path)
    yield server
    server.stop()


@pytest.fixture
async def hosted(stead):
    async with Hosted().serving() as server:
        yield server
        await stead.stop_workers()
