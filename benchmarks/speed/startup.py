"""How soon the command line answers, and how soon a local stack that has run before is ready."""

import os
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.speed.arena import AGENTS
from benchmarks.speed.report import spread, table
from chaos.cluster import ROOT
from stead.local import ports

STEAD = str(Path(sys.executable).with_name("stead"))


def _help() -> float:
    began = time.monotonic()
    subprocess.run([STEAD, "--help"], check=True, capture_output=True)
    return time.monotonic() - began


def _up(home: str) -> float:
    own = {name: value for name, value in os.environ.items() if not name.startswith(("STEAD_", "TEMPORAL_"))}
    env = own | {"STEAD_HOME": home, "ANTHROPIC_API_KEY": "unused", "ANTHROPIC_BASE_URL": "http://127.0.0.1:9"}
    command = [STEAD, "up", AGENTS, "--port", str(ports.reserve()), "--temporal-port", "17233"]
    began, said = time.monotonic(), []
    with subprocess.Popen(
        command, env=env, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as up:
        try:
            for line in up.stdout:
                said.append(line)
                if "is up" in line:
                    return time.monotonic() - began
            raise SystemExit("".join(said))
        finally:
            up.send_signal(signal.SIGTERM)
            up.communicate()


async def measure(rounds: int = 3) -> None:
    with tempfile.TemporaryDirectory() as home:
        _, *warm = [_up(home) for _ in range(rounds + 1)]
    rows = [["`stead --help`", spread([_help() for _ in range(10)], 2)], ["A warm `stead up`", spread(warm)]]
    table(["", "Seconds"], rows)
