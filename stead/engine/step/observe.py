"""Brings the transcript up to date with the last step's results and with what people have said."""

from stead.core import blocks, events, loops
from stead.core.calls import result_blocks
from stead.core.errors import RecordBehind
from stead.core.loops import Finding, Loops
from stead.core.messages import Block, Message
from stead.core.progress import TranscriptMarks
from stead.core.records import Ending
from stead.engine import ending
from stead.engine.services import Services
from stead.engine.step import long_files
from stead.engine.step.long_files import PdfTexts
from stead.model import portable
from stead.runs import reviewing
from stead.runs.stopping import stop_run
from stead.store import calls, transcript
from stead.store.runs import RunTx


async def bring_up_to_date(services: Services, tx: RunTx, pdf_texts: PdfTexts) -> list[Message]:
    """Append what is new, and return the segment as it is to be sent. A loop may end the run or hold it up."""
    run = tx.run
    progress = run.progress
    rules = services.deployed(run).agent.loops
    messages = await services.transcripts.committed(tx.connection, run, progress.transcript.next_message)
    new = await _results_of_last_step(services, tx)
    has_mail = await transcript.has_mail(tx)
    if new and rules:
        if has_mail:
            progress.repetition.inspected_from = progress.step
        else:
            new += await _look_for_loops(services, tx, rules)
    # Mail that a run will not get to read stays in the inbox, for the conversation's next run.
    if has_mail and not run.halted:
        new += await transcript.take_mail(tx)
        if progress.step:  # A sub-agent's first mail is its goal, which the model wrote.
            progress.repetition.moved_on_at = tx.now
    if new:
        if long_files.has_any(new):
            new = await long_files.fitted(services, tx, _as_sent(messages, progress.transcript), new, pdf_texts)
        await transcript.append(tx, "user", new)
        messages = [*messages, blocks.from_user(new)]
    if run.stopping:
        await ending.finish(services, tx, run.stopping)
    return _as_sent(messages, progress.transcript)


async def _results_of_last_step(services: Services, tx: RunTx) -> list[Block]:
    """The results that the transcript does not hold yet."""
    progress = tx.run.progress
    if progress.observed >= progress.step:
        return []
    step = await calls.of_step(tx.connection, tx.run.id, progress.step)
    for call in step:
        if call.result is None:
            raise RecordBehind(f"it lacks results of step {progress.step}")
        tool = services.runtime_tools.of_call(call)
        if tool and tool.hears_a_person and call.error is None:
            progress.repetition.moved_on_at = tx.now
    progress.observed = progress.step
    return result_blocks(step)


def _as_sent(messages: list[Message], marks: TranscriptMarks) -> list[Message]:
    """The segment without the files and the thinking that the model's API would refuse."""
    files_from = max(0, marks.files_from - marks.first_message)
    messages = [*portable.without_files(messages[:files_from]), *messages[files_from:]]
    if marks.refused_files:
        messages = portable.without_files(messages, only=marks.refused_files)
    thinking_from = max(0, marks.thinking_from - marks.first_message)
    return [*portable.for_another_prompt(messages[:thinking_from]), *messages[thinking_from:]]


async def _look_for_loops(services: Services, tx: RunTx, rules: Loops) -> list[Block]:
    """Act on a run that repeats itself or whose tool keeps failing, and return any warning for the model."""
    repetition = tx.run.progress.repetition
    recent = await calls.recent(tx.connection, tx.run.id, loops.window(rules), repetition.inspected_from)
    finding = loops.inspect(recent, rules)
    was_warned = repetition.warned
    repetition.warned = finding is not None
    if finding is None:
        return []
    if finding.kind == "failing":
        await _act_on_failing_tool(services, tx, rules, finding)
        return []
    if finding.kind == "loop" and was_warned:
        detail = f"The agent kept repeating calls to {finding.tools}, after being told."
        await stop_run(tx, Ending(reason="loop_detected", detail=detail))
        return []
    tx.emit(events.LoopWarned(step=tx.run.progress.step, tools=finding.tools))
    if repetition.held_at == tx.run.progress.step or loops.is_rejected_repeat(recent):
        return []  # The call's own result says that it is done. Advice to do something different would contradict it.
    return [
        blocks.notice(
            f"You have repeated a call ({finding.tools}) and got the same result as before. If that result is enough,"
            " answer now. If not, do something different, or say that you are stuck. The run ends if this goes on."
        )
    ]


async def _act_on_failing_tool(services: Services, tx: RunTx, rules: Loops, finding: Finding) -> None:
    failed = f"{finding.tools} has failed in {finding.times} steps, with no success between."
    if rules.on_failures == "end":
        await stop_run(tx, Ending(reason="tool_unavailable", detail=failed))
        return
    opened = await reviewing.open_review(
        tx,
        "question",
        services.deployed(tx.run).review_seconds,
        staff=True,
        summary=f"{failed} How should the agent go on?",
        why="A tool keeps failing.",
    )
    progress = tx.run.progress
    progress.review_id = opened.review.id
    progress.repetition.inspected_from = progress.step
