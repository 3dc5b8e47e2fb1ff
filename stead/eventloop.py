"""How the API and the worker run their main coroutine."""

import gc
from collections.abc import Coroutine
from typing import Any

import uvloop


def run(main: Coroutine[Any, Any, None]) -> None:
    # What has been imported lives for good, and the collector would walk it all again and again.
    gc.freeze()
    # Fewer young collections than by default, and old ones often enough to free the workflows that Temporal evicts.
    gc.set_threshold(10_000, 4, 4)
    uvloop.run(main)
