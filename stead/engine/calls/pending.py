"""A call that has returned `Pending`: gives a read its answer, and polls the tool's `reconcile` hook for one."""

import logging
from datetime import timedelta

from stead.core.callbacks import Answer, Expected, answer_of, id_of_read, id_of_write
from stead.core.calls import Call
from stead.core.errors import RetryLater, ToolError
from stead.core.ledger import Entry
from stead.core.protocol import CallReport, ReviewRef, ReviewReport
from stead.core.records import Review
from stead.engine import personal_tools, tool_context, tool_results, user_code
from stead.engine.call_reviews import arguments_to_run, review_of
from stead.engine.calls import checks, continuing, reports
from stead.engine.ledger import attempts, entries
from stead.engine.services import Services
from stead.runs import callbacks
from stead.store import callbacks as stored_callbacks
from stead.store import calls, runs
from stead.store.callbacks import EXPECTED
from stead.store.database import Connection
from stead.store.effects import ENTRIES
from stead.store.runs import RunRow
from stead.threads import off_loop
from stead.tools.bound_tool import BoundTool
from stead.tools.results import Happened, NotHappened, Rendered, masked
from stead.tools.runner import Attempt
from stead.tools.secrets import Mask
from stead.tools.tool import Arguments

log = logging.getLogger(__name__)


async def of_read(connection: Connection, call: Call) -> Expected | None:
    """What a read expects, if it has returned `Pending` and has no result yet."""
    if call.result is not None or not call.attempts:
        return None
    return await stored_callbacks.get(connection, id_of_read(call.run_id, call.step, call.index))


async def finish_read(
    services: Services, run: RunRow, call: Call, approval: Review | None, answer: Answer | None
) -> CallReport:
    """Give a pending read its answer, once the tool's `check` hook has seen it. Without one, it has timed out."""
    bound = services.deployed(run).find(call.tool, call.version)
    source = tool_results.source_of(call, bool(bound and bound.tool.trusted))
    result = None
    complaint = None
    mask = await tool_context.mask_of(services, run)
    if answer and answer.result is not None:
        result = await off_loop(_masked, answer.result, mask)
    if result and bound and "check" in bound.hooks:
        complaint = await _complaint(services, run, bound, call, approval, result)

    async with runs.locked(services.db, run.id) as tx:
        call = await calls.get(tx.connection, call.run_id, call.step, call.index)
        if call.result is not None:
            return reports.of_call(tx, call)
        if answer is None:
            await tool_results.fail(tx, call, "timeout", "The call was accepted, and its result did not come in time.")
        elif result is None:
            await tool_results.fail(tx, call, "tool_error", mask(answer.error or ""), source=source)
        elif complaint:
            await tool_results.fail(tx, call, "check_failed", complaint, source=source)
        else:
            notes = tool_results.review_notes(call, approval)
            await tool_results.succeed(tx, call, result, source=source, tool=bound.tool if bound else None, notes=notes)
        return reports.of_call(tx, call)


async def mask_write(services: Services, run: RunRow, entry: Entry) -> Entry:
    """Mask the run's secrets in what a callback has put in the ledger. The API, which stored it, does not know them."""
    deployed = services.deployed(run)
    if not (deployed.secrets or deployed.hidden):
        return entry
    async with services.db.connection() as connection:
        if await stored_callbacks.get(connection, id_of_write(entry.id)) is None:
            return entry
    mask = await tool_context.mask_of(services, run)
    result = entry.result
    if result is not None:
        result = await off_loop((await off_loop(_masked, result, mask)).dump)
    async with runs.locked(services.db, run.id) as tx:
        now = await entries.get(tx.connection, entry.id)
        if (now.result, now.detail) != (entry.result, entry.detail):
            raise RetryLater("A late result has arrived, and has yet to be masked.", 0.05)
        now.result = result
        now.detail = now.detail and mask(now.detail)
        await ENTRIES.update(tx.connection, now)
    return now


def _masked(stored: str, mask: Mask) -> Rendered:
    result: Rendered = masked(Rendered.load(stored), mask)
    return result


async def _complaint(
    services: Services, run: RunRow, bound: BoundTool, call: Call, approval: Review | None, result: Rendered
) -> str | None:
    try:
        values = await _values(services, run, bound, call, approval)
    except ToolError as error:  # A deploy changed the schema and kept the version.
        return f"The result could not be checked. {error}"
    ctx = await tool_context.of_read(services, run, bound, call, approval)
    return await checks.complaint(services, run, bound, ctx, values, result)


async def _values(services: Services, run: RunRow, bound: BoundTool, call: Call, approval: Review | None) -> Arguments:
    """The arguments that a read ran with, in the tool's own types. Raises `ToolError`."""
    arguments = arguments_to_run(approval, call)
    return (await user_code.parse(services, run, bound, arguments)).values


async def poll(services: Services, ref: ReviewRef) -> ReviewReport:
    """Ask the tool's `reconcile` hook once whether a pending call has finished, and settle it if so."""
    async with runs.locked(services.db, ref.run_id) as tx:
        expected = await stored_callbacks.get(tx.connection, ref.review_id)
        if expected is None or expected.state != "listening" or not expected.poll:
            return ReviewReport("open", ref.review_id)  # Whatever settled it signals the run.
        if expected.continuation is None:
            expected.poll_at = tx.now + timedelta(seconds=expected.poll)
            await EXPECTED.update(tx.connection, expected)
    await personal_tools.load(services, tx.run)  # The janitor polls too, for a run that has ended.
    if expected.continuation:
        return await continuing.advance(services, ref)
    looked = await _ask_the_hook(services, tx.run, expected)
    if looked and looked.kind != "returned":
        log.warning("The reconcile hook of %s failed in run %s. %s", expected.tool, ref.run_id, looked.message)
    if looked and (answer := await _answer_from(services, expected, looked.value)):
        await callbacks.apply_and_wake(services.db, services.temporal, ref.run_id, expected.id, answer)
        return ReviewReport("settled", ref.review_id)
    return ReviewReport("open", ref.review_id)


async def _ask_the_hook(services: Services, run: RunRow, expected: Expected) -> Attempt | None:
    """None where this worker lacks the hook, as after a deploy has removed it."""
    if not services.serves(run):
        return None
    if expected.effect_id:
        async with services.db.connection() as connection:
            entry = await entries.get(connection, expected.effect_id)
        write = await entries.prepare(services, run, entry)
        return await write.reconcile() if write.reconcile else None

    assert expected.call_index is not None
    async with services.db.connection() as connection:
        call = await calls.get(connection, run.id, expected.step, expected.call_index)
        approval = await review_of(services, connection, call)
    bound = services.deployed(run).find(call.tool, call.version)
    if bound is None or "reconcile" not in bound.hooks:
        return None
    try:
        values = await _values(services, run, bound, call, approval)
    except ToolError:
        return None
    ctx = await tool_context.of_read(services, run, bound, call, approval)
    return await entries.run_reconcile_hook(services, run, bound, ctx, values)


async def _answer_from(services: Services, expected: Expected, found: object) -> Answer | None:
    """What a `reconcile` hook has found, or None for not yet."""
    if found is NotHappened or isinstance(found, NotHappened):
        return answer_of(None, "A look at the target showed that it did not happen.", "poll", None)
    if not isinstance(found, Happened):
        return None
    return await attempts.as_answer(services.db, expected, found.result)
