"""What the oversized neighbour submits. It is another tenant, on the same API and the same workers."""

import functools
import json
import random
from typing import Any

TENANT = "neighbour"
NUMBERS = [10 + index % 90 for index in range(100)]
"""The arguments of its gated call. Each occurs all over the CSV, and never as a whole word."""

_ATTACHMENT_CHARACTERS = 400_000


def extras(kind: str) -> dict[str, Any]:
    """The fields that a run of this kind adds to its submission."""
    if kind == "large_csv":
        return {"attachments": [{"name": f"part-{part}.csv", "text": _csv(part)} for part in range(3)]}
    if kind == "large_input":
        return {"input": {"k" * 20_000: [1] * 50_000}}
    return {}


@functools.cache
def submission_past_the_limit() -> bytes:
    """A body with 9.8 MB of numbers: small enough for a request, and far too large for an input."""
    numbers = "1," * 4_900_000 + "1"
    return json.dumps({"agent": "oversized", "goal": "Too large.", "input": []}).replace("[]", f"[{numbers}]").encode()


@functools.cache
def _csv(seed: int) -> str:
    rng = random.Random(seed)
    rows = (",".join(str(rng.randrange(100_000, 1_000_000)) for _ in range(8)) for _ in range(7200))
    return "\n".join(rows)[:_ATTACHMENT_CHARACTERS]
