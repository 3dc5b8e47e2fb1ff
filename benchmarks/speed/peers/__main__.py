"""Usage: python -m benchmarks.speed.peers MODULE PORT"""

import asyncio
import importlib
import sys

asyncio.run(importlib.import_module(f"benchmarks.speed.peers.{sys.argv[1]}").main())
