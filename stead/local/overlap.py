"""Lets the API and the workers import their code while the stack's servers are still starting."""

import gc
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from stead.core.errors import SteadError

VARIABLE = "STEAD_SERVERS_READY"
"""Set by the stack for its children: a file that it makes once its servers answer."""

_WAIT_SECONDS = 150


@contextmanager
def importing() -> Iterator[None]:
    """Import inside the block. After it, the servers are ready."""
    # Imports make many objects and almost no garbage, so collecting meanwhile costs a sixth of their time.
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
    deadline = time.monotonic() + _WAIT_SECONDS
    ready_file = os.environ.pop(VARIABLE, None)
    while ready_file and not os.path.exists(ready_file):
        if time.monotonic() > deadline:
            raise SteadError("The local stack's servers never became ready.")
        time.sleep(0.02)
