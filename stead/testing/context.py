"""A `Context` for unit tests."""

import uuid
from typing import Any

from stead.core.records import Effect
from stead.tools.context import Context


def make_context(*, effects: Any = (), **fields: Any) -> Context:
    """A context with made-up ids, to call a tool, a hook or an approval rule with no server.

    Give any field of `Context`. An effect may be as short as `{"tool": "refund", "arguments": {"amount": 30}}`.
    """
    fields = {"run_id": "run_test", "tenant": "default", "idempotency_key": uuid.uuid4().hex, **fields}
    made = [
        effect
        if isinstance(effect, Effect)
        else Effect.model_validate(
            {"id": f"eff_{step}", "run_id": fields["run_id"], "step": step, "idempotency_key": f"key_{step}"}
            | {"outcome": "done", "arguments": {}, **effect}
        )
        for step, effect in enumerate(effects, start=1)
    ]
    return Context(effects=made, **fields)
