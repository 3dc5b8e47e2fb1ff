"""Usage: python -m benchmarks.speed [PART[=SIZE,...] ...]

With no part, all of them, in over an hour. The sizes are the arguments of the part's `measure`, such as its rounds.
"""

import asyncio
import importlib
import re
import sys

from benchmarks.speed import PARTS

asked = [argument.partition("=") for argument in sys.argv[1:] or PARTS]
if any(name not in PARTS or not re.fullmatch(r"(\d+(,\d+)*)?", sizes) for name, _, sizes in asked):
    sys.exit(f"{__doc__}The parts are: {', '.join(PARTS)}.")
for name, _, sizes in asked:
    part = importlib.import_module(f"benchmarks.speed.{name}")
    print(f"## {name}\n\n{part.__doc__}\n", flush=True)
    asyncio.run(part.measure(*(int(size) for size in sizes.split(",") if size)))
