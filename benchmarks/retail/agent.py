"""The agent that the benchmark's workers serve. Its policy and its tools' definitions are the data's."""

import json
import os
import urllib.request
from pathlib import Path
from typing import Any

from stead import Agent, Context, Happened, NotHappened, Tool, ToolError

_FOLDER = Path(os.environ["RETAIL_FOLDER"])


def _post(path: str, **body: Any) -> Any:
    with urllib.request.urlopen(os.environ["RETAIL_SHOP"] + path, json.dumps(body).encode()) as response:
        return json.load(response)


def _look(ctx: Context, arguments: dict[str, Any]) -> Happened | NotHappened:
    answer = _post("/receipt", task=ctx.business_id, key=ctx.idempotency_key)
    return Happened(answer["result"]) if answer and "result" in answer else NotHappened()


def _declare(name: str, description: str, input_schema: dict[str, Any], kind: str) -> Tool:
    writes = kind == "write"

    def call(ctx: Context, arguments: dict[str, Any]) -> Any:
        key = ctx.idempotency_key if writes else None
        answer = _post("/call", task=ctx.business_id, tool=name, arguments=arguments, key=key, pid=os.getpid())
        if "error" in answer:
            raise ToolError(answer["error"])
        return answer["result"]

    declared = Tool.from_schema(
        name=name,
        description=description,
        input_schema=input_schema | {"additionalProperties": False},
        handler=call,
        effect="irreversible" if writes else "read",
        trusted=True,
        timeout=20,
    )
    if writes:
        declared.reconcile(_look)
    return declared


agent = Agent(
    name="retail",
    model=os.environ["RETAIL_MODEL"],
    instructions=(_FOLDER / "policy.md").read_text(encoding="utf-8"),
    tools=[_declare(**each) for each in json.loads((_FOLDER / "tools.json").read_bytes())],
    # The policy has its own ways to do both.
    ask_user=False,
    escalate=False,
)
