"""Moves a run to the next of its agent's models."""

from dataclasses import dataclass

from stead.core import events
from stead.engine.services import Services
from stead.engine.step.request_planning import PlannedRequest
from stead.model.prompt import Prompt
from stead.store.runs import RunTx

FAILURES_BEFORE_MOVING = 3
PATIENCE_SECONDS = 5.0
"""The longest that a run waits for its model while another could serve it."""


@dataclass(frozen=True)
class NextModel:
    index: int
    prompt: Prompt


async def next_model(services: Services, tx: RunTx, planned: PlannedRequest) -> NextModel | None:
    """The model to move to, if there is one. After the last comes the first, which may have recovered."""
    if planned.purpose == "critic" and services.deployed(tx.run).critic_model:
        return None
    state = tx.run.progress.fallback
    prompts = (await services.frozen_prompt(tx.connection, tx.run)).for_each_model
    for index in (*range(state.model_index + 1, len(prompts)), *range(state.model_index)):
        if index not in state.models_ruled_out:
            return NextModel(index, prompts[index])
    return None


def move(tx: RunTx, planned: PlannedRequest, to: NextModel, why: str) -> None:
    """The next request is planned afresh, at the new model's price and for its window."""
    progress = tx.run.progress
    progress.fallback.model_index = to.index
    progress.fallback.held_since = None
    progress.fallback.failures_at_move = progress.setbacks.failures
    progress.setbacks.reply_tokens = None
    progress.transcript.drop_earlier_thinking()  # It is bound to the model and the account that wrote it.
    tx.emit(events.ModelFallback(step=planned.step, from_model=planned.prompt.model, to_model=to.prompt.model, why=why))
