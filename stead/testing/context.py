"""A `Context` for unit tests."""

import uuid
from pathlib import Path
from typing import Any

from stead.core.records import Effect
from stead.files.file import File
from stead.tools.context import Context


def make_context(*, effects: Any = (), **fields: Any) -> Context:
    """A context with made-up ids, to call a tool, a hook or an approval rule with no server.

    Give any field of `Context`. In `effects` and `earlier_effects`, an effect may be as short as
    `{"tool": "refund", "arguments": {"amount": 30}}`. Each of `attachments` is a `File` or a `Path`.
    """
    fields = {"run_id": "run_test", "tenant": "default", "idempotency_key": uuid.uuid4().hex, **fields}
    fields.setdefault("conversation_id", fields["run_id"])
    fields["_callback_url"] = fields.pop("callback_url", f"https://stead.invalid/callbacks/{fields['idempotency_key']}")
    fields["earlier_effects"] = _completed(fields.get("earlier_effects", ()), "run_earlier", "earlier_")
    fields["attachments"] = tuple(map(_as_file, fields.get("attachments", ())))
    return Context(effects=_completed(effects, fields["run_id"]), **fields)


def _completed(effects: Any, run_id: str, prefix: str = "") -> list[Effect]:
    completed = []
    for step, effect in enumerate(effects, start=1):
        if not isinstance(effect, Effect):
            ids = {"id": f"eff_{prefix}{step}", "idempotency_key": f"key_{prefix}{step}", "run_id": run_id}
            effect = Effect.model_validate({**ids, "step": step, "outcome": "done", "arguments": {}, **effect})
        completed.append(effect)
    return completed


def _as_file(given: File | Path) -> File:
    return File(given.name, given.read_bytes()) if isinstance(given, Path) else given
