"""Usage: python -m benchmarks.speed [PART[=SIZE] ...]

With no part, all of them, in about an hour. SIZE is a part's rounds, steps, runs or events.
"""

import asyncio
import importlib
import sys

PARTS = (
    "race",
    "floor",
    "local_costs",
    "long_run",
    "crowd",
    "waiting",
    "pending",
    "listing",
    "fairness",
    "scale_out",
    "startup",
)

asked = [argument.partition("=") for argument in sys.argv[1:] or PARTS]
if any(name not in PARTS or not (size or "1").isdecimal() for name, _, size in asked):
    sys.exit(f"{__doc__}The parts are: {', '.join(PARTS)}.")
for name, _, size in asked:
    part = importlib.import_module(f"benchmarks.speed.{name}")
    print(f"## {name}\n\n{part.__doc__}\n", flush=True)
    asyncio.run(part.measure(*([int(size)] if size else [])))
