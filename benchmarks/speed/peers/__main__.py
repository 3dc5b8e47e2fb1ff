"""Usage: python -m benchmarks.speed.peers MODULE PORT"""

import asyncio
import importlib
import sys

peer = importlib.import_module(f"benchmarks.speed.peers.{sys.argv[1]}")
getattr(peer, "run_loop", asyncio.run)(peer.main())
