"""How the API and the worker run their main coroutine."""

import gc
from collections.abc import Coroutine
from typing import Any

import uvloop


def run(main: Coroutine[Any, Any, None]) -> None:
    # What has been imported lives for good, and the collector would walk it all again and again.
    gc.freeze()
    gc.set_threshold(20_000, 20, 20)
    uvloop.run(main)
