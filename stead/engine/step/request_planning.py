"""Chooses the next model call so that its worst case fits every cap."""

import random
import time
from dataclasses import dataclass, field

from stead.core import blocks
from stead.core.budget import SMALLEST_REPLY, Budget, RemainingBudget, Usage, largest_reply, need, remaining_budget
from stead.core.errors import RetryLater
from stead.core.messages import Message
from stead.core.records import Ending
from stead.engine import ending
from stead.engine.deployed_agent import DeployedAgent
from stead.engine.services import Services
from stead.model import compaction, size
from stead.model.prompt import Prompt
from stead.model.protocol import ModelRequest, Purpose, Reply
from stead.model.size import Size
from stead.runs import reviewing
from stead.store import spend
from stead.store.runs import RunRow, RunTx
from stead.store.spend import DayLeft
from stead.threads import off_loop

NO_ROOM_FOR_A_REPLY = "reply"
"""Put in `spending.exhausted` when the budget cut a reply short. `plan_step` then puts the cap's name there."""

MOST_MEDIA_BYTES = 20_000_000
_LONGEST_CLOSING = 8192
_ROOMY_REPLY = 1024
_CLOSING = (
    "The budget has run out, and no more tools will run. Write an account of at most 150 words for the person who"
    " takes over: what you did, what you found, and what is left to do."
)
_DAILY_CAPS = {"usd_per_day": "The tenant's daily cap", "usd_per_user_per_day": "The user's daily cap"}


@dataclass(frozen=True)
class PlannedRequest:
    """A call to the model that fits the budget, ready to be made."""

    step: int
    request: ModelRequest
    segment: list[Message]
    """The transcript's current segment. For a summary or a closing account, it is not what is sent."""
    worst: Usage
    cut_by_budget: bool = False
    """`max_tokens` was lowered to fit the budget."""
    planned_at: float = field(default_factory=time.monotonic)

    @property
    def purpose(self) -> Purpose:
        return self.request.purpose

    @property
    def prompt(self) -> Prompt:
        return self.request.prompt

    @property
    def seconds_taken(self) -> float:
        return round(time.monotonic() - self.planned_at, 3)

    def cost(self, reply: Reply) -> Usage:
        # A server that reports no usage must not make calls free.
        used = reply.usage if reply.usage.tokens else self.worst
        return used.model_copy(update={"steps": 1, "usd": self.prompt.tariff.cost(used, reply.hour_cache_tokens)})


Plan = PlannedRequest | RetryLater | None
"""A request, or a wait for other runs' reservations. None when the budget allows no call: the run has then ended, or
waits for a person to raise it."""


@dataclass(frozen=True)
class _Draft:
    """A request before its reply has been sized."""

    purpose: Purpose
    messages: list[Message]
    prompt_tokens: int
    """The most that the prompt can have."""
    wanted: int
    """The `max_tokens` that it would have with no budget."""


@dataclass(frozen=True)
class _Caps:
    """What the run's budget and the day's caps leave."""

    remaining: RemainingBudget
    day: DayLeft | None

    @staticmethod
    async def of(tx: RunTx) -> "_Caps":
        run = tx.run
        day = None
        if tx.may_be_capped:
            day = await spend.day_left(tx.connection, run.tenant, run.user, tx.now)
        return _Caps(remaining_budget(run.budget, run.usage, day.unspent if day else None), day)

    def too_small_for(self, wanted: Usage) -> str | None:
        """The name of the cap that does not leave this much."""
        cap = self.remaining.lacks(wanted)
        if self.day and cap == "usd" and self.day.unspent == self.remaining.usd:
            return self.day.cap
        return cap


async def remaining(tx: RunTx) -> RemainingBudget:
    return (await _Caps.of(tx)).remaining


async def plan_step(services: Services, tx: RunTx, segment: list[Message], out_of_time: bool) -> Plan:
    """Plan the run's next call: a step, a summary if the prompt is too long, or a closing account at a cap."""
    run = tx.run
    deployed = services.deployed(run)
    prompt = await services.prompt(tx.connection, run)
    caps = await _Caps.of(tx)
    draft = await _draft(run, prompt, segment, deployed.agent.max_tokens)

    asks_for_more = _asks_for_more(deployed, run)
    # Hold back enough for a closing account, unless the run would ask for more instead. A first step leaves that room
    # too if it can, but is not refused for it: a run that has done nothing has nothing to account for.
    hold_back = not asks_for_more and run.usage.steps > 0
    max_tokens = largest_reply(
        caps.remaining, prompt.tariff, draft.prompt_tokens, draft.wanted, hold_back=not asks_for_more
    )
    if not hold_back and (max_tokens or 0) < _ROOMY_REPLY:
        max_tokens = largest_reply(caps.remaining, prompt.tariff, draft.prompt_tokens, draft.wanted, hold_back=False)
    least = need(prompt.tariff, draft.prompt_tokens, min(SMALLEST_REPLY, draft.wanted), hold_back=hold_back)

    spending = run.progress.spending
    if out_of_time:
        spending.exhausted = "seconds"
    elif run.budget.steps - run.usage.steps <= int(hold_back):
        spending.exhausted = "steps"
    elif max_tokens is None:
        spending.exhausted = caps.too_small_for(least)
    elif spending.exhausted == NO_ROOM_FOR_A_REPLY:
        spending.exhausted = caps.too_small_for(
            need(prompt.tariff, draft.prompt_tokens, draft.wanted, hold_back=not asks_for_more)
        )

    if spending.exhausted is None:
        assert max_tokens is not None
        return _planned(run, prompt, caps, segment, draft, max_tokens)
    if asks_for_more and spending.exhausted not in _DAILY_CAPS:
        await _ask_for_more(tx, spending.exhausted, least, deployed.review_seconds)
        return None
    await _note_daily_cap(tx)
    return await _plan_closing_account(services, tx, prompt, caps, segment, least)


async def plan_aside(
    services: Services, tx: RunTx, purpose: Purpose, prompt: Prompt, messages: list[Message], wanted: int
) -> Plan:
    """Plan a call outside the transcript, under the same caps. It may use what was held back for a closing account."""
    run = tx.run
    caps = await _Caps.of(tx)
    whole = size.of_prompt(prompt) + size.of_messages(messages)
    tokens = whole.most
    wanted = _within_window(prompt, whole, wanted)
    max_tokens = largest_reply(caps.remaining, prompt.tariff, tokens, wanted, hold_back=False)
    needed = need(prompt.tariff, tokens, wanted, hold_back=False)
    spending = run.progress.spending
    if max_tokens is None:
        spending.exhausted = caps.too_small_for(needed)
    elif run.usage.steps >= run.budget.steps:
        spending.exhausted = "steps"
    else:
        return _planned(run, prompt, caps, messages, _Draft(purpose, messages, tokens, wanted), max_tokens)
    deployed = services.deployed(run)
    if _asks_for_more(deployed, run) and spending.exhausted and spending.exhausted not in _DAILY_CAPS:
        await _ask_for_more(tx, spending.exhausted, needed, deployed.review_seconds)
    else:
        await _note_daily_cap(tx)
        await ending.finish(services, tx, budget_exhausted(run))
    return None


def budget_exhausted(run: RunRow, needed: Usage | None = None) -> Ending:
    """The ending of a run that has reached a cap. `needed` is the least that a step would have to reserve."""
    cap = run.progress.spending.exhausted or "usd"
    if cap == "seconds":
        return ending.OUT_OF_TIME
    what = _DAILY_CAPS.get(cap) or f"The budget for {cap} ({getattr(run.budget, cap)})"
    detail = f"{what} does not allow another step."
    if needed and not run.usage.tokens and cap != "steps":
        amount = f"{needed.tokens:,} tokens" if cap == "tokens" else f"${needed.usd:.4f}"
        detail = f"{what} does not allow a first step, which has to reserve {amount}."
    return Ending(reason="budget_exhausted", detail=detail)


async def _draft(run: RunRow, prompt: Prompt, segment: list[Message], max_tokens: int) -> _Draft:
    setbacks = run.progress.setbacks
    if size.media_bytes(segment):  # Counting a PDF's pages is slow, the first time.
        whole = await off_loop(prompt_size, run, prompt, segment)
    else:
        whole = prompt_size(run, prompt, segment)
    if not _needs_summary(run, prompt, segment, whole):
        return _Draft("step", segment, whole.most, _within_window(prompt, whole, setbacks.reply_tokens or max_tokens))

    older, _ = compaction.split(segment)
    notice = [blocks.from_user([blocks.notice(compaction.ASK)])]
    sent = older + notice
    whole += size.of_messages(notice)
    if setbacks.overflows or overflows_window(prompt, whole):
        # The transcript does not fit as it is, so it goes as one text, which is halved with each overflow.
        characters = min(whole.likely, prompt.context_tokens) * 3 // 2**setbacks.overflows
        sent = compaction.flattened(older, characters) + notice
        whole = size.of_prompt(prompt) + size.of_messages(sent)
    wanted = compaction.SUMMARY_TOKENS << setbacks.unusable_summaries
    return _Draft("summary", sent, whole.most, _within_window(prompt, whole, wanted))


def overflows_window(prompt: Prompt, whole: Size) -> bool:
    return prompt.context_window is not None and whole.likely > prompt.context_window * 0.85


def _within_window(prompt: Prompt, whole: Size, wanted: int) -> int:
    """Lower `max_tokens` to what the window leaves, since some servers refuse a request that could outgrow it."""
    if prompt.context_window is None:
        return wanted
    return min(wanted, max(prompt.context_window - whole.likely, SMALLEST_REPLY))


def _planned(
    run: RunRow, prompt: Prompt, caps: _Caps, segment: list[Message], draft: _Draft, max_tokens: int
) -> PlannedRequest | RetryLater:
    worst = prompt.tariff.worst(draft.prompt_tokens, max_tokens)
    spending = run.progress.spending
    if caps.day and worst.usd > caps.day.unreserved:
        # Backing off, or a crowd of waiting runs would slow down the very calls that it waits for.
        pause = 2 ** min(spending.waits, 4) * random.uniform(0.3, 1.0)
        spending.waits += 1
        return RetryLater("Other runs hold reservations against the daily cap.", pause, "model")
    spending.waits = 0

    # Turning tools off invalidates the prompt cache, so the first request for a summary leaves them on.
    summary_in_words = bool(run.progress.setbacks.unusable_summaries or prompt.output_format)
    request = ModelRequest(
        run_id=run.id,
        purpose=draft.purpose,
        prompt=prompt,
        messages=draft.messages,
        max_tokens=max_tokens,
        words_only=draft.purpose == "closing" or (draft.purpose == "summary" and summary_in_words),
    )
    return PlannedRequest(run.progress.step + 1, request, segment, worst, cut_by_budget=max_tokens < draft.wanted)


async def _plan_closing_account(
    services: Services, tx: RunTx, prompt: Prompt, caps: _Caps, segment: list[Message], least: Usage
) -> Plan:
    """Plan the model's account of a run that has reached a cap, or end the run without one."""
    run = tx.run
    notice = [blocks.from_user([blocks.notice(_CLOSING)])]
    # The reserve was sized before the latest results arrived, so they are cut short if they do not fit.
    _, latest = compaction.split(segment)
    seen = len(segment) - len(latest[1:])
    if 0 < run.usage.steps < run.budget.steps and not run.progress.setbacks.must_compact:
        for sent in (segment, segment[:seen] + compaction.shortened(segment[seen:], 0)):
            whole = prompt_size(run, prompt, sent) + size.of_messages(notice)
            wanted = _within_window(prompt, whole, _LONGEST_CLOSING)
            max_tokens = largest_reply(caps.remaining, prompt.tariff, whole.most, wanted, hold_back=False)
            if max_tokens is not None:
                draft = _Draft("closing", sent + notice, whole.most, wanted)
                return _planned(run, prompt, caps, segment, draft, max_tokens)
    await ending.finish(services, tx, budget_exhausted(run, least))
    return None


async def _note_daily_cap(tx: RunTx) -> None:
    cap = tx.run.progress.spending.exhausted
    if cap and cap in _DAILY_CAPS:
        await spend.note_ended_run(tx.connection, cap, tx.run, tx.now)


def _asks_for_more(deployed: DeployedAgent, run: RunRow) -> bool:
    return deployed.agent.on_budget == "ask" and not run.ancestors  # A child's budget is its parent's to give.


async def _ask_for_more(tx: RunTx, cap: str, least: Usage, review_seconds: float) -> None:
    """Open a review that proposes at least twice the cap."""
    run = tx.run
    now = getattr(run.budget, cap)
    raised = now * 2
    if cap == "tool_calls":
        raised = max(raised, 1)
    elif cap in ("tokens", "usd"):
        raised = max(raised, getattr(run.usage, cap) + getattr(least, cap) * 2)
    opened = await reviewing.open_review(
        tx,
        "budget",
        review_seconds,
        summary=f"Raise the budget for {cap} from {now} to {raised}",
        why=f"The budget for {cap} has run out, after {run.usage.steps} steps and ${run.usage.usd:.4f}.",
        arguments={cap: str(raised) if cap == "usd" else raised},
        input_schema=Budget.model_json_schema(),
        preview=run.notes,
        risk="The run spends more, and may still not finish.",
    )
    run.progress.review_id = opened.review.id


def prompt_size(run: RunRow, prompt: Prompt, messages: list[Message]) -> Size:
    """The prompt's size: the model's own count as far as it goes, and an estimate for the messages added since."""
    marks = run.progress.transcript
    if not marks.measured_tokens:
        return size.of_prompt(prompt) + size.of_messages(messages) + size.of_loaded_tools(prompt, messages)
    added = messages[len(messages) - (marks.next_message - marks.measured_messages) :]
    measured = Size(marks.measured_tokens, marks.measured_tokens)
    return measured + size.of_messages(added) + size.of_loaded_tools(prompt, added)


def _needs_summary(run: RunRow, prompt: Prompt, messages: list[Message], whole: Size) -> bool:
    if run.progress.setbacks.must_compact:
        return True
    if whole.likely < prompt.context_tokens * 0.9:
        return size.media_bytes(messages) > MOST_MEDIA_BYTES and len(messages) > 3
    # A summary that frees little would be followed by another at once.
    older, latest = compaction.split(messages)
    if overflows_window(prompt, whole) and size.of_messages(latest).likely > prompt.context_tokens // 2:
        return True  # A compaction shortens the latest step too.
    return size.of_messages(older[1:]).likely > prompt.context_tokens // 5
