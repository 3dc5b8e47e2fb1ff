"""Brings the transcript up to date with the last step's results and with what people have said."""

from stead.activities import ending
from stead.activities.controls import people
from stead.activities.served import Served
from stead.activities.services import Services
from stead.core import blocks, loops
from stead.core.blocks import Block, Message
from stead.core.errors import RecordBehind
from stead.core.loops import Loops
from stead.core.records import Ending
from stead.model.prompt import portable, without_files
from stead.store import calls, reviews, transcript
from stead.store.runs import RunTx


async def bring_up_to_date(services: Services, tx: RunTx, served: Served) -> list[Message]:
    """Append what is new, and return the segment as it is to be sent. A loop may end the run or hold it up."""
    run, progress = tx.run, tx.run.progress
    messages = await services.transcripts.committed(tx.connection, run, progress.next_message)
    results: list[Block] = []
    if progress.observed < progress.step:
        last = await calls.of_step(tx.connection, run.id, progress.step)
        if any(call.result is None for call in last):
            raise RecordBehind(f"it lacks results of step {progress.step}")
        if any(call.tool == people.ASK_USER.name and call.error is None for call in last):
            progress.moved_on_at = tx.now
        results, progress.observed = calls.results(last), progress.step

    warning: list[Block] = []
    has_mail = await transcript.has_mail(tx)
    if results and served.agent.loops:
        if has_mail:
            progress.inspected_from = progress.step
        else:
            warning = await _inspect(tx, served, served.agent.loops)
    # Mail that a run will not get to read stays in the inbox, for the conversation's next run.
    mail = await transcript.take_mail(tx) if has_mail and not run.halted else []
    if mail and progress.step:  # A sub-agent's first mail is its goal, which the model wrote.
        progress.moved_on_at = tx.now
    if new := [*results, *warning, *mail]:
        await transcript.append(tx, "user", new)
        messages = [*messages, {"role": "user", "content": new}]
    if run.stopping:
        await ending.finish(services, tx, run.stopping)

    refused = max(0, progress.files_from - progress.first_message)
    messages = [*without_files(messages[:refused]), *messages[refused:]]
    signed_from = max(0, progress.thinking_from - progress.first_message)
    return [*portable(messages[:signed_from]), *messages[signed_from:]]


async def _inspect(tx: RunTx, served: Served, rules: Loops) -> list[Block]:
    progress = tx.run.progress
    recent = await calls.recent(tx.connection, tx.run.id, loops.window(rules), progress.inspected_from)
    finding = loops.inspect(recent, rules)
    warned, progress.warned = progress.warned, finding is not None
    if finding is None:
        return []
    if finding.kind == "failing":
        failed = f"{finding.tools} has failed in {finding.times} steps, with no success between."
        if rules.on_failures == "ask":
            question = {"summary": f"{failed} How should the agent go on?", "why": "A tool keeps failing."}
            opened = await reviews.open_review(tx, "question", served.review_seconds, staff=True, **question)
            progress.review_id, progress.inspected_from = opened.review.id, progress.step
        else:
            await reviews.stop_run(tx, Ending(reason="tool_unavailable", detail=failed))
        return []
    if finding.kind == "loop" and warned:
        detail = f"The agent kept repeating calls to {finding.tools}, after being told."
        await reviews.stop_run(tx, Ending(reason="loop_detected", detail=detail))
        return []
    tx.emit("loop_warning", step=progress.step, tools=finding.tools)
    return [
        blocks.notice(
            f"You have repeated a call ({finding.tools}) and got the same result as before. Do something different,"
            " or say that you are stuck. The run ends if this goes on."
        )
    ]
