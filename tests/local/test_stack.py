"""The stack's handling of its children, with a small stand-in for `stead api` and `stead worker`."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil
import pytest

from stead.core.errors import SteadError
from stead.local import ports, processes
from stead.local.stack import Stack
from stead.local.state import read_env

# `python -m stead` finds this first, in the working directory. The name of the agents says how a worker behaves,
# and API_IS how the API does.
STAND_IN = """
import http.server, os, signal, sys, time

def stop(*_):
    if sys.argv[2] == "busy":
        time.sleep(0.5)
    with open("stopped", "a") as file:
        print(sys.argv[1], file=file)
    if sys.argv[2] != "stubborn":
        os._exit(0)

class Ready(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(503 if sys.argv[2] == "never-ready" else 200)
        self.end_headers()

    def log_message(self, *_):
        pass

if sys.argv[1] == "api":
    sys.argv[2] = os.environ.get("API_IS", "fine")
if sys.argv[2] == "broken-later":
    while "says" not in open("home/logs/worker-1.log").read():
        time.sleep(0.02)
    sys.exit("No database.")
if sys.argv[2].endswith(".py"):
    sys.argv[2] = open(sys.argv[2]).read()
if sys.argv[2] == "broken":
    sys.exit("No such agents file.")
signal.signal(signal.SIGTERM, stop)
print(sys.argv[1], "says", os.environ.get("GREETING"))
http.server.HTTPServer(("127.0.0.1", int(sys.argv[-1])), Ready).serve_forever()
"""

# As in `stead up`, where an interrupt may come at any moment.
UP = """
import contextlib, pathlib, sys
from stead.local.stack import Stack
agents, port = sys.argv[1], int(sys.argv[2])
stack = Stack(pathlib.Path("home"), agents, port=port, temporal_port=None, reload=agents.endswith(".py"))
with contextlib.suppress(KeyboardInterrupt), stack:
    stack.supervise()
"""


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A home whose stack needs no servers, because the environment names some."""
    (tmp_path / "stead.py").write_text(STAND_IN)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STEAD_DATABASE_URL", "postgresql://unused")
    monkeypatch.setenv("TEMPORAL_ADDRESS", "unused:7233")
    for name in ("STEAD_API_KEY", "STEAD_DRAIN_SECONDS"):
        monkeypatch.delenv(name, raising=False)
    yield tmp_path / "home"
    for folder in ("home", "home/temporal", "home/postgres"):
        processes.end_leftovers(tmp_path / folder)


@contextmanager
def up(agents, port=None):
    with subprocess.Popen([sys.executable, "-P", "-c", UP, agents, str(port or ports.reserve())]) as process:
        try:
            yield process
        finally:
            process.kill()


def until(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def children(home):
    found = {}
    for path in home.rglob("*.process"):
        with suppress(OSError, ValueError, psutil.NoSuchProcess):
            found[path.stem] = psutil.Process(json.loads(path.read_text())["pid"])
    return found


def test_stack_is_found_while_it_runs_and_stops_workers_first(home):
    assert read_env(home) is None
    with Stack(home, "fine", port=None, workers=2) as stack:
        assert read_env(home) == stack.env
        started = children(home)
        assert set(started) == {"api", "worker-1", "worker-2"}
        assert all(os.getsid(child.pid) == child.pid for child in started.values())
    assert (home.parent / "stopped").read_text().split() == ["worker", "worker", "api"]
    assert not any(map(processes.is_alive, started.values()))
    assert read_env(home) is None


def test_home_is_private_and_keeps_its_key(home):
    with Stack(home, None, port=None) as first:
        assert set(children(home)) == {"api"}
        modes = [path.stat().st_mode & 0o777 for path in (home, home / "api_key", home / "stack.json")]
    assert modes == [0o700, 0o600, 0o600]
    assert (home / ".gitignore").read_text() == "*\n"
    with Stack(home, None, port=None) as second:
        assert second.api_key == first.api_key
        assert second.api_key.startswith("stead_")


def test_second_stack_on_a_home_is_refused_and_harms_nothing(home):
    with Stack(home, None, port=None) as stack:
        with pytest.raises(SteadError, match="already running"), Stack(home, None, port=None):
            pass
        assert read_env(home) == stack.env
        assert processes.is_alive(children(home)["api"])


@pytest.mark.parametrize(("option", "flag"), [("port", "--port"), ("temporal_port", "--temporal-port")])
def test_taken_port_is_reported_before_anything_starts(home, monkeypatch, option, flag):
    monkeypatch.delenv("TEMPORAL_ADDRESS")
    port = ports.reserve()
    stack = Stack(home, "fine", **{"port": None, "temporal_port": None, option: port})
    with (
        socket.create_server(("127.0.0.1", port)),
        pytest.raises(SteadError, match=f"{port}.* in use .* {flag}"),
        stack,
    ):
        pass
    assert not (home / "logs").exists()


def test_child_that_exits_while_starting_is_quoted_and_the_others_stop(home):
    with pytest.raises(SteadError) as raised, Stack(home, "broken", port=None):
        pass
    assert str(raised.value) == "Worker 1 exited with status 1 while starting: No such agents file."
    assert children(home) == {}


@pytest.mark.parametrize("quiet", [False, True])
def test_output_reaches_the_terminal_unless_quiet(home, capsys, quiet):
    with Stack(home, "fine", port=None, env={"GREETING": "hello\x1b[2J"}, quiet=quiet):
        pass
    assert ("worker says hello\\x1b[2J" in capsys.readouterr().err) is not quiet
    assert "worker says hello" in (home / "logs/worker-1.log").read_text()


def test_worker_can_be_killed_and_replaced(home):
    with Stack(home, "fine", port=None) as stack:
        assert not psutil.pid_exists(stack.kill_worker())
        stack.start_worker()
        assert set(children(home)) == {"api", "worker-1"}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_supervisor_restarts_a_dead_child_and_stops_on_a_signal(home, number):
    if number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN:
        pytest.skip("under nohup")
    with up("fine") as process:
        until(lambda: read_env(home))
        (killed := children(home)["worker-1"]).kill()
        until(lambda: children(home).get("worker-1", killed) != killed)
        started = children(home)
        process.send_signal(number)
        assert process.wait(20) == 0
    assert not any(map(processes.is_alive, started.values()))


def test_reload_keeps_the_worker_through_a_broken_edit_and_drains_it_after_a_good_one(home, capfd):
    agents, said = home.parent / "agents.py", []

    def says(words):
        said.append(capfd.readouterr().err)
        return words in "".join(said)

    agents.write_text("stubborn")
    with up("agents.py") as process:
        until(lambda: read_env(home))
        first = children(home)
        agents.write_text("broken")
        until(lambda: says("workers go on as they were. Worker 2 exited with status 1 while starting: No such agents"))
        assert not (home.parent / "stopped").exists()

        agents.write_text("fine")
        until(lambda: says("Reloaded.") and (home.parent / "stopped").exists())
        assert processes.is_alive(first["worker-1"])
        first["worker-1"].kill()
        until(lambda: len(children(home)) == 2 and "worker-1" not in children(home))
        assert children(home)["api"] == first["api"]
        process.terminate()
        assert process.wait(20) == 0
    assert not says("Starting it again")


@pytest.mark.parametrize("api", ["fine", "never-ready"])
def test_interrupt_drains_a_worker_even_during_start_up_and_a_second_cuts_that_short(home, monkeypatch, api):
    monkeypatch.setenv("API_IS", api)
    log = home / "logs/worker-1.log"
    with up("stubborn") as process:
        until(lambda: "worker-1" in children(home) and "says" in log.read_text())
        until(lambda: api == "never-ready" or read_env(home))
        worker = children(home)["worker-1"]
        process.send_signal(signal.SIGINT)
        until((home.parent / "stopped").exists)
        assert processes.is_alive(worker)
        process.send_signal(signal.SIGINT)
        assert process.wait(20) == 0
    assert not processes.is_alive(worker)


def test_failed_start_drains_a_worker_that_already_serves(home):
    stack = Stack(home, "busy", port=None, env={"API_IS": "broken-later"})
    with pytest.raises(SteadError, match="No database"), stack:
        pass
    assert (home.parent / "stopped").read_text().split() == ["worker"]


def test_signal_during_start_up_leaves_no_child(home):
    with up("never-ready") as process:
        until(lambda: "worker-1" in children(home))
        started = children(home)
        process.terminate()
        process.wait(20)
    assert not any(map(processes.is_alive, started.values()))


def test_start_after_kill_9_ends_the_leftovers_even_in_a_shell_that_exported_them(home, monkeypatch):
    monkeypatch.delenv("STEAD_DATABASE_URL")
    monkeypatch.delenv("TEMPORAL_ADDRESS")
    port = ports.reserve()
    with up("fine", port):
        exported = until(lambda: read_env(home))
        leftovers = children(home)
    assert read_env(home) is None
    assert all(map(processes.is_alive, leftovers.values()))

    with Stack(home, "fine", port=port, temporal_port=None, env=exported):
        assert not any(map(processes.is_alive, leftovers.values()))
        assert set(children(home)) == set(leftovers) == {"postgres", "temporal", "api", "worker-1"}
