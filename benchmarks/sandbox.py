"""What each kind of sandbox adds to a call, against the same command with no sandbox.

Usage: python -m benchmarks.sandbox [REPEATS]
"""

import asyncio
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from stead.sandbox import Command, Confinement, GVisor, Isolation, running
from stead.sandbox.bubblewrap import Bubblewrap

LOADS = {
    "An empty shell command": ["sh", "-c", ":"],
    "An empty Python program": ["python3", "-c", "pass"],
    "Python adds 10 million numbers": ["python3", "-c", "sum(range(10_000_000))"],
    "Python writes 500 small files": ["python3", "-c", "for n in range(500): open(str(n), 'w').write('x')"],
    "The shell starts 50 programs": ["sh", "-c", "for n in $(seq 50); do /bin/true; done"],
}


class Unconfined:
    @asynccontextmanager
    async def confine(self, command: Sequence[str], confinement: Confinement) -> AsyncIterator[Command]:
        yield Command(["env", "-C", str(confinement.workspace), *command], {"PATH": "/usr/local/bin:/usr/bin:/bin"})


async def milliseconds(isolation: Isolation, command: list[str]) -> float:
    with tempfile.TemporaryDirectory() as workspace:
        confinement = Confinement(workspace=Path(workspace))
        started = time.perf_counter()
        outcome = await running.run(isolation, command, confinement, seconds=60, output_bytes=999, workspace_mb=9)
        elapsed = time.perf_counter() - started
    if outcome.status or outcome.stopped:
        raise SystemExit(str(outcome))
    return elapsed * 1000


async def main(repeats: int) -> None:
    kinds: dict[str, Isolation] = {"No sandbox": Unconfined(), "Bubblewrap": Bubblewrap()}
    if shutil.which("runsc"):
        kinds["gVisor"] = GVisor()
    for isolation in kinds.values():
        await milliseconds(isolation, ["true"])  # The first call also tries the sandbox out.
    print("| Median, ms |", " | ".join(kinds), "|")
    for name, command in LOADS.items():
        medians = []
        for isolation in kinds.values():
            medians.append(statistics.median([await milliseconds(isolation, command) for _ in range(repeats)]))
        print(f"| {name} |", " | ".join(f"{median:.0f}" for median in medians), "|")


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 7))
