"""An agent whose embedder calls the chaos harness's target, so that a test can hold it up."""

import os
from types import SimpleNamespace

from chaos.agents import keyed
from stead import Agent, Memory
from tests.memory.embedders import Words


class Watched(Words):
    def embed(self, texts):
        for token in ("recalling", "consolidating"):
            if token in texts[0]:
                keyed(SimpleNamespace(idempotency_key=token), token)
        return super().embed(texts)


agent = Agent(
    name=os.environ["CHAOS_AGENT"],
    model="claude-sonnet-5-5",
    instructions="Do as asked.",
    memory=Memory(embedder=Watched(), episodes=False),
)
