"""Runs each benchmark at a tiny size, so that no figure's command stops working unnoticed.

Usage: python -m benchmarks.check [DATA]

DATA holds the public data, in the folders named below. Without it, the benchmarks that need it are left out. So are
those that need Node or a model server.
"""

import subprocess
import sys
import time
from pathlib import Path

from benchmarks.speed import PARTS

_PATIENCE = 600

_OWN = [
    *(["speed", f"{part}={sizes}"] for part, sizes in PARTS.items()),
    ["context_cost", "3"],
    ["daily_cap"],
    ["gateway", "latency", "5"],
    ["injection", "targets", "--only", "benign", "--part", "3/4"],
    ["memory", "recall"],
    ["memory", "speed", "2", "200"],
    ["outage", "limit", "--runs", "4"],
    ["outage", "down", "--runs", "2", "--seconds", "2"],
    ["paired", ".", "--rounds", "1", "--steps", "2"],
    ["recovery", "kill", "--rounds", "1"],
    ["recovery", "outage", "--seconds", "1"],
    ["reliability", "2"],
    ["sandbox", "1"],
]


def _on_public_data(data: Path) -> list[list[str]]:
    return [
        ["definitions", str(data / "bfcl_live/dev/tools.jsonl")],
        ["loops", str(data / "call_sequences")],
        ["model_traffic", str(data / "model_traffic")],
        ["retail", str(data / "tau_retail"), "--tasks", "2", "--kills", "1"],
        ["transcripts", str(data / "agentdojo_claude_runs")],
    ]


def _passes(module: str, *arguments: str) -> bool:
    began = time.monotonic()
    command = [sys.executable, "-m", f"benchmarks.{module}", *arguments]
    ran = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=_PATIENCE)
    verdict = "FAILED" if ran.returncode else "ok"
    print(f"{verdict:6} {time.monotonic() - began:4.0f} s  {module} {' '.join(arguments)}", flush=True)
    if ran.returncode:
        print(ran.stdout, flush=True)
    return not ran.returncode


if __name__ == "__main__":
    if len(sys.argv) > 2:
        sys.exit(__doc__)
    commands = _OWN + (_on_public_data(Path(sys.argv[1])) if sys.argv[1:] else [])
    failed = [command for command in commands if not _passes(*command)]
    sys.exit(1 if failed else 0)
