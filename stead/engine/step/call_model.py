"""Takes a run through one step: from the last step's results to the model's next reply."""

from stead.core.budget import Usage
from stead.core.errors import RecordBehind, RetryLater
from stead.core.protocol import End, StepRef, Turn
from stead.core.records import Review
from stead.core.steps import Step, next_step
from stead.engine import personal_tools
from stead.engine.services import Services
from stead.engine.step import asking, endpoints, gateway_call, observe, opening, request_planning, turns, verify
from stead.engine.step.clock import StepClock
from stead.engine.step.long_files import PdfTexts, TextNeeded
from stead.engine.step.request_planning import Plan, PlannedRequest
from stead.runs import pausing, queueing, spending
from stead.runs.stopping import stop_undecided
from stead.store import reviews
from stead.store.database import retry_while_database_down
from stead.store.runs import NoSuchRun, RunLock, RunTx
from stead.store.table import new_id
from stead.threads import off_loop


async def call_model(services: Services, ref: StepRef, clock: StepClock) -> Turn:
    """Record the step that the workflow asks for, and return what it has to do next."""
    reservation = new_id("reservation")
    pdf_texts: dict[str, str] = {}
    while True:
        try:
            return await retry_while_database_down(lambda: _advance(services, ref, reservation, clock, pdf_texts))
        except TextNeeded as needed:
            pdf_texts[needed.encoded] = await off_loop(needed.extract)
        except NoSuchRun:
            if ref.events or ref.step > 1:
                raise
            # The API withdrew it, unsure that the workflow had started.
            return Turn(0, end=End("abandoned", "cancelled"))


async def _advance(services: Services, ref: StepRef, reservation: str, clock: StepClock, pdf_texts: PdfTexts) -> Turn:
    """Each case either returns, or changes the record so that the next look finds the run further on.

    The run's lock is kept from one case to the next, and is let go before a call to the model or to users' code.
    """
    async with RunLock(services.db, ref.run_id, on_commit=services.transcripts.extend) as lock:

        async def reserve_and_ask(tx: RunTx, planned: Plan) -> Turn | None:
            if isinstance(planned, PlannedRequest):
                planned = await endpoints.take_turn(services, tx, planned)
            if isinstance(planned, PlannedRequest):
                await spending.reserve(tx, reservation, planned.worst)
                await lock.commit()
                return await asking.ask(services, tx.run, planned, reservation, clock.seconds_for_a_call(tx.run))
            if isinstance(planned, RetryLater):
                await lock.commit()  # A dead attempt's reservation is closed even while the run waits.
                raise planned
            return None

        while True:
            tx = await lock.acquire()
            run = tx.run
            run.dispatched = True
            if await _is_queued(tx):
                await lock.commit()
                return await turns.report(services, run, [])
            review = await _review_in_the_way(tx)
            match next_step(
                run.progress,
                wanted=ref.step,
                stopped=run.halted,
                review=review.status if review else None,
                paused=pausing.holds(tx),
                is_gateway_call=run.is_gateway_call,
                unlisted=personal_tools.are_unlisted(services, run),
            ):
                case Step.REPORT_STOP | Step.WAIT_FOR_REVIEW:
                    await lock.commit()
                    return await turns.report(services, run, [])

                case Step.GATEWAY_CALL:
                    return await gateway_call.advance(services, lock, ref)

                case Step.REPORT_STEP:
                    await lock.commit()
                    return await turns.report_recorded_step(services, run)

                case Step.RECORD_BEHIND:
                    raise RecordBehind(f"it ends at step {run.progress.step}, and the workflow is at step {ref.step}")

                case Step.CLOSE_RESERVATION:
                    if spending.is_open(tx, reservation):  # Our own, from a commit that Postgres never confirmed.
                        await spending.charge(tx, Usage())
                    else:
                        await spending.charge_in_full(tx)

                case Step.STOP_UNDECIDED:
                    assert review
                    await stop_undecided(tx, review)

                case Step.RESUME_AFTER_REVIEW:
                    run.progress.review_id = None
                    run.progress.spending.exhausted = None

                case Step.WAIT_FOR_UNPAUSE:
                    wait_id = await pausing.hold(tx)
                    await lock.commit()
                    return await turns.report(services, run, [], held_by=wait_id)

                case Step.LIST_TOOLS:
                    await lock.commit()
                    await personal_tools.list_for(services, run)

                case Step.FREEZE_PROMPT:
                    if callable(services.deployed(run).agent.instructions):
                        await lock.commit()
                        await opening.write_instructions(services, run)
                    else:
                        await opening.freeze_prompt(services, tx)

                case Step.SCREEN_GOAL:
                    if opening.needs_screening(services.deployed(run).agent):
                        await lock.commit()
                        await opening.screen(services, run)
                    else:
                        run.progress.opening.screened = True

                case Step.CHECK_ANSWER:
                    await lock.commit()
                    await verify.run_check(services, run)

                case Step.ASK_CRITIC:
                    if turn := await reserve_and_ask(tx, await verify.plan_critic_request(services, tx)):
                        return turn

                case Step.FILTER_ANSWER:
                    await lock.commit()
                    await verify.run_filter(services, run)

                case Step.ASK_MODEL:
                    messages = await observe.bring_up_to_date(services, tx, pdf_texts)
                    if run.halted or run.progress.review_id:  # It was found to be in a loop.
                        continue
                    planned = await request_planning.plan_step(services, tx, messages, clock.has_run_out(run))
                    if turn := await reserve_and_ask(tx, planned):
                        return turn


async def _is_queued(tx: RunTx) -> bool:
    """Whether the run still waits for its concurrency key. Nothing of it may run before it has that."""
    if tx.run.progress.review_id != queueing.wait_id(tx.run.id) or tx.run.halted:
        return False
    if await queueing.still_waits(tx):
        return True
    tx.run.progress.review_id = None
    return False


async def _review_in_the_way(tx: RunTx) -> Review | None:
    review_id = tx.run.progress.review_id
    if review_id is None or tx.run.halted:
        return None
    return (await reviews.get(tx.connection, review_id)).review
