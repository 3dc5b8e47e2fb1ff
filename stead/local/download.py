"""The script behind `programs.fetch`: download.py CHANNEL CACHE PREFIX SPEC...

Progress goes to stderr. On failure, stdout holds the cause.
"""

import asyncio
import os
import signal
import sys
from pathlib import Path

import rattler


async def install(channel: str, cache: Path, prefix: Path, specs: list[str]) -> None:
    records = await rattler.solve(
        [channel],
        specs,
        gateway=rattler.Gateway(cache_dir=cache / "index", show_progress=True),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, cache_dir=cache / "packages", show_progress=True)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    channel, cache, prefix, *specs = sys.argv[1:]
    status = 0
    try:
        asyncio.run(install(channel, Path(cache), Path(prefix), specs))
    except Exception as error:
        print(f"{type(error).__name__}: {error}", flush=True)
        status = 1
    # rattler's native threads may still call into Python, which is unsafe while the interpreter shuts down.
    os._exit(status)


if __name__ == "__main__":
    main()
