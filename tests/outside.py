"""An outside system for tools in the test's own process, whose calls misbehave as the test says."""

import json
import threading

from stead import Context, tool
from stead.temporal import Temporal
from stead.testing import Call, Reply
from tests.harness import eventually

SEND = Reply(Call("send", to="ann"))


class Outside:
    """`sent` is what really happened. `keys` has the idempotency key of each attempt."""

    def __init__(self):
        self.sent, self.keys = [], []
        self.release = threading.Event()
        self._honoured = set()

    def send(self, *attempts, **options):
        """A write. Its Nth attempt does the Nth list of acts, and the last list repeats.

        An act is "commit", "hold" (until `release` is set), or an exception to raise.
        """

        @tool(**{"effect": "write", "trusted": True, **options})
        def send(ctx: Context, to: str) -> str:
            """Send a letter."""
            acts = attempts[min(len(self.keys), len(attempts) - 1)] if attempts else ["commit"]
            self.keys.append(ctx.idempotency_key)
            for act in acts:
                if act == "hold":
                    assert self.release.wait(120)
                elif act != "commit":
                    raise act
                elif not (options.get("idempotent") and ctx.idempotency_key in self._honoured):
                    self._honoured.add(ctx.idempotency_key)
                    self.sent.append(to)
            return f"sent to {to}"

        return send

    async def begun(self, attempts=1):
        await eventually(lambda: len(self.keys) >= attempts, what="an attempt to begin")


def outcomes(run):
    return [effect["outcome"] for effect in run["effects"]]


def ending(run):
    return run["status"], run["reason"]


def error_of(result):
    assert result.is_error, result.text
    return json.loads(result.content[0]["text"])["error"]


async def until(stead, run, holds):
    """The run, once `holds(run)`."""

    async def look():
        now = await stead.run(run)
        return now if holds(now) else None

    return await eventually(look)


async def waiting(stead, run):
    """The run's open review, once its workflow has nothing left to do but wait for it."""
    review = await stead.review(run)

    async def shown():
        return review["id"] in str(await stead.workflow(run).query("__temporal_workflow_metadata"))

    await eventually(shown)
    return review


async def serve_spare(stead, *agents, **settings):
    """Another worker on the same queue, which Temporal's SDK allows only on a client of its own."""
    shared = stead.temporal
    stead.temporal = await Temporal.connect(stead.settings, shared.client.service_client.config.target_host)
    try:
        return await stead.serve(*agents, **settings)
    finally:
        stead.temporal = shared
