"""One STEAD_HOME, and the `stead` commands of any version that run on it."""

import json
import os
import random
import shlex
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx2

from stead.testing import FakeModel
from tests.loopback import Site
from tests.upgrade import scenarios

PATIENCE_SECONDS = 120
FOLDER = Path(__file__).parent

LOGS = []
"""The output of every long-running process, for the report of a failed test."""


def until(look, what):
    """Poll until `look` returns something true, and return that."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := look()):
        assert time.monotonic() < deadline, f"Gave up waiting for {what}."
        time.sleep(0.1)
    return found


def environment():
    """Our own variables, less the one that could make a release import the current code."""
    return {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def run_command(command, folder, env=None):
    """Run a command that must succeed, and return its standard output."""
    done = subprocess.run(command, cwd=folder, env=environment() | (env or {}), capture_output=True, text=True)
    assert done.returncode == 0, f"{shlex.join(map(str, command))} failed:\n{done.stdout}{done.stderr}"
    return done.stdout


@contextmanager
def deployed(folder):
    """A deployment in `folder`, with a fake model and a receiver for webhooks. Its processes end with the block."""
    with FakeModel() as model, Site() as receiver, ExitStack() as held:
        scenarios.script(model)
        shutil.copy(FOLDER / "agents.py", folder)
        yield Deployment(folder, model, receiver, held)
    assert model.refused == []


class Process:
    """A `stead` command that runs until it is stopped."""

    def __init__(self, command, folder, env, log):
        self.log = log
        LOGS.append(log)
        with log.open("w") as output:
            self._child = subprocess.Popen(command, cwd=folder, env=env, stdout=output, stderr=subprocess.STDOUT)

    def wait_until(self, is_ready):
        def look():
            assert self._child.poll() is None, f"{self.log.stem} exited:\n{self.log.read_text()}"
            return is_ready()

        until(look, self.log.stem)

    def stop(self):
        self._child.terminate()
        try:
            self._child.wait(PATIENCE_SECONDS)
        finally:
            self.kill()

    def kill(self):
        self._child.kill()
        self._child.wait()


class Deployment:
    """Starts Stead's processes as an operator does. A method takes the version, and returns once it serves."""

    def __init__(self, folder, model, receiver, held):
        self.folder = folder
        self.model = model
        self.receiver = receiver
        self.stack = {}
        """What `stead env` printed for the latest `stead up`."""
        self._held = held
        self._processes = []
        self._journal = folder / "journal.jsonl"
        self._journal.touch()
        self._api_port = self._claim_port()
        self._temporal_port = self._claim_port()

    def up(self, version):
        """Start Postgres, Temporal and an API. Workers are started apart, so that a test says when runs may move."""
        ports = ["--port", str(self._api_port), "--temporal-port", str(self._temporal_port)]
        process = self._start(version, "up", "--workers", "0", *ports)
        process.wait_until(lambda: "Stead is up" in process.log.read_text())
        self.stack = dict(line.split("=", 1) for line in shlex.split(self.stead(version, "env")))
        return process

    def worker(self, version):
        port = self._claim_port()
        process = self._start(version, "worker", "agents.py", "--health-port", str(port))
        process.wait_until(lambda: _is_ready(port))
        return process

    def second_api(self, version):
        """Start an API beside that of `stead up`, and return its URL."""
        port = self._claim_port()
        process = self._start(version, "api", "--port", str(port))
        process.wait_until(lambda: _is_ready(port))
        return f"http://127.0.0.1:{port}"

    def stead(self, version, *arguments, **env):
        """Run a command to its end, and return its output."""
        return run_command([version.stead, *arguments], self.folder, self._variables(version) | env)

    def journal(self):
        """Every write that a tool has made, oldest first."""
        whole_lines = self._journal.read_text().split("\n")[:-1]
        return [json.loads(line) for line in whole_lines]

    def logged_errors(self):
        lines = [line for process in self._processes for line in process.log.read_text().splitlines()]
        return [line for line in lines if '"level": "ERROR"' in line]

    def _start(self, version, command, *arguments):
        log = self.folder / f"{len(self._processes) + 1}-{version.name}-{command}.log"
        env = environment() | self._variables(version)
        process = Process([version.stead, command, *arguments], self.folder, env, log)
        self._processes.append(process)
        self._held.callback(process.stop)
        return process

    def _variables(self, version):
        return {
            "STEAD_HOME": str(self.folder / "home"),
            "STEAD_ENCRYPTION_KEY": "an encryption key for the upgrade tests only",
            "STEAD_STEPS_PER_HISTORY": str(scenarios.STEPS_PER_HISTORY),
            "STEAD_WEBHOOK_ALLOW": self.receiver.host,
            "STEAD_LOG_FORMAT": "json",
            "ANTHROPIC_BASE_URL": self.model.url,
            "ANTHROPIC_API_KEY": "test",
            "PYTHONUNBUFFERED": "1",
            "UPGRADE_JOURNAL": str(self._journal),
            "UPGRADE_SIDE": version.name,
        }

    def _claim_port(self):
        """Claim a free port, and the one 1000 above it, where Temporal puts its web UI.

        Stead claims a port by holding the UDP port of the same number. Doing likewise keeps it off ours.
        """
        for port in random.sample(range(10_000, 31_000), 200):
            with suppress(OSError):
                for number in (port, port + 1000):
                    claim = self._held.enter_context(socket.socket(type=socket.SOCK_DGRAM))
                    claim.bind(("127.0.0.1", number))
                    socket.create_server(("127.0.0.1", number)).close()
                return port
        raise AssertionError("Found no free port.")


def _is_ready(port):
    try:
        return httpx2.get(f"http://127.0.0.1:{port}/readyz", trust_env=False).is_success
    except httpx2.TransportError:
        return False
