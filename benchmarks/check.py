"""Runs each benchmark at a tiny size, so that no figure's command stops working unnoticed.

Usage: python -m benchmarks.check [DATA]

DATA is the folder of public data that benchmarks/README.md describes. Without it, those that need it are left out.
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
    ["memory", "recall"],
    ["memory", "speed", "2", "200"],
    ["outage", "limit", "--runs", "4"],
    ["outage", "down", "--runs", "2", "--seconds", "2"],
    ["paired", ".", "--rounds", "1", "--steps", "2"],
    ["recovery", "kill", "--rounds", "1"],
    ["recovery", "outage", "--seconds", "1"],
    ["reliability", "2"],
]


def _on_public_data(data: Path) -> list[list[str]]:
    return [
        ["loops", str(data / "call_sequences")],
        ["model_traffic", str(data / "model_traffic")],
        ["retail", str(data / "tau_retail"), "--tasks", "2", "--kills", "1"],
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
