"""Replaces a transcript that has grown too long by the model's summary of it."""

from stead.core import blocks, events
from stead.core.messages import Message
from stead.core.records import Ending
from stead.engine import ending
from stead.engine.services import Services
from stead.engine.step.request_planning import PlannedRequest
from stead.model import compaction, portable, size
from stead.store import effects, transcript
from stead.store.runs import RunTx

MAX_OVERFLOWS = 4


async def note_overflow(services: Services, tx: RunTx, why: str) -> None:
    """Make the next step a summary, or end the run when that cannot help."""
    setbacks = tx.run.progress.setbacks
    marks = tx.run.progress.transcript
    setbacks.overflows += 1
    setbacks.must_compact = True
    if setbacks.overflows > MAX_OVERFLOWS or marks.next_message - marks.first_message < 2:
        detail = f"The prompt cannot be made to fit. {why}"
        await ending.finish(services, tx, Ending(reason="model_error", detail=detail))


async def compact(tx: RunTx, planned: PlannedRequest, summary: str, was_cut_off: bool) -> None:
    """Start a new segment with the goal, the summary and the latest step.

    With no usable summary the model is asked once more, or twice if it needs more room. Then an excerpt stands in.
    """
    run = tx.run
    setbacks = run.progress.setbacks
    retries = 2 if was_cut_off and not planned.cut_by_budget else 1
    if not summary and setbacks.unusable_summaries < retries:
        setbacks.unusable_summaries += 1
        return
    limit = planned.prompt.context_tokens
    older, latest = compaction.split(planned.segment)
    latest = _made_to_fit(portable.without_thinking(latest), limit, setbacks.overflows)
    summary = summary or f"(None was given. This is an excerpt.)\n{compaction.excerpt(older, min(limit // 4, 8000))}"
    written = [entry.effect for entry in await effects.of_conversation(tx.connection, run) if entry.outcome != "failed"]
    goal = blocks.message(run.goal, untrusted=run.untrusted, input=run.input)

    marks = run.progress.transcript
    marks.first_message = marks.next_message
    marks.measured_tokens = 0
    setbacks.unusable_summaries = 0
    setbacks.discards = 0
    setbacks.must_compact = False
    await transcript.append(tx, "user", compaction.opening(goal, summary, run.notes, written, run.taint is not None))
    for message in latest:
        await transcript.append(tx, message["role"], message["content"])
    tx.emit(events.Compacted(step=planned.step, messages=len(planned.segment) - len(latest)))


def _made_to_fit(messages: list[Message], limit: int, overflows: int) -> list[Message]:
    """Shorten the messages that are kept word for word if they are large, and the more so with each overflow."""
    tokens = size.of_messages(messages).likely
    if overflows <= 1 and tokens <= limit // 2:
        return messages
    characters = min(limit, tokens * 2) * 3
    return compaction.shortened(messages, characters // 2 ** max(2, overflows))
