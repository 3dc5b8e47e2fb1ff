"""Chooses the next model call so that its worst case fits every cap."""

import random
import time
from dataclasses import dataclass, field
from typing import Any, Literal

from stead.activities import ending
from stead.activities.served import Served
from stead.activities.services import Services
from stead.core import blocks
from stead.core.blocks import Message
from stead.core.budget import SMALLEST_REPLY, Room, Usage, largest_reply, need, room_left
from stead.core.errors import Later
from stead.core.records import Ending
from stead.model import compaction, size
from stead.model.client import Reply
from stead.model.prompt import Prompt
from stead.model.size import Size
from stead.store import reviews, spend
from stead.store.runs import RunRow, RunTx
from stead.store.spend import DayLeft
from stead.threads import off_loop

Purpose = Literal["step", "summary", "closing", "critic"]

_MOST_MEDIA_BYTES = 20_000_000
_LONGEST_CLOSING = 4096
_ROOMY_REPLY = 1024
_CLOSING = (
    "The budget has run out, and no more tools will run. Write an account of at most 150 words for the person who"
    " takes over: what you did, what you found, and what is left to do."
)
_DAILY = {"usd_per_day": "The tenant's daily cap", "usd_per_user_per_day": "The user's daily cap"}


@dataclass(frozen=True)
class Inquiry:
    """A call to the model that fits the budget, ready to be made."""

    step: int
    purpose: Purpose
    prompt: Prompt
    messages: list[Message]
    """The segment, which is not what is sent for a summary or a closing account."""
    request: dict[str, Any]
    worst: Usage
    clamped: bool
    asked_at: float = field(default_factory=time.monotonic)

    @property
    def facts(self) -> dict[str, Any]:
        """What the trace says of a call, however it ends."""
        return {
            "step": self.step,
            "requested": self.prompt.model,
            "seconds": round(time.monotonic() - self.asked_at, 3),
        }

    def cost(self, reply: Reply) -> Usage:
        # A server that reports no usage must not make calls free.
        used = reply.usage if reply.usage.tokens else self.worst
        return used.model_copy(update={"steps": 1, "usd": self.prompt.tariff.cost(used)})


async def next_inquiry(
    services: Services, tx: RunTx, served: Served, prompt: Prompt, messages: list[Message], out_of_time: bool
) -> Inquiry | Later | None:
    """None when the budget allows no call: the run has then ended, or waits for a person to raise it."""
    run, progress = tx.run, tx.run.progress
    day = await spend.day_left(tx.connection, run.tenant, run.user, tx.now)
    room = room_left(run.budget, run.usage, day.unspent if day else None)
    asks = served.agent.on_budget == "ask" and not run.ancestors  # A child's budget is its parent's to give.
    if size.media_bytes(messages):  # Counting a PDF's pages is slow, the first time.
        whole = await off_loop(_size, run, prompt, messages)
    else:
        whole = _size(run, prompt, messages)
    purpose: Purpose = "step"
    sent, tokens, wanted = messages, whole.most, progress.reply_tokens or served.agent.max_tokens
    if _needs_summary(run, prompt, messages, whole):
        purpose, wanted = "summary", compaction.SUMMARY_TOKENS * (2 if progress.discards else 1)
        sent, tokens = _summary_request(run, prompt, messages, whole)

    # A run that has done nothing has nothing to account for, and one that asks for more writes no account.
    hold_back = not asks and run.usage.steps > 0
    reply = largest_reply(room, prompt.tariff, tokens, wanted, hold_back=not asks)
    if not hold_back and (reply or 0) < _ROOMY_REPLY:
        reply = largest_reply(room, prompt.tariff, tokens, wanted, hold_back=False)
    least = need(prompt.tariff, tokens, min(SMALLEST_REPLY, wanted), hold_back=hold_back)
    if out_of_time:
        progress.exhausted = "seconds"
    elif run.budget.steps - run.usage.steps <= hold_back:
        progress.exhausted = "steps"
    elif reply is None or progress.exhausted == "reply":
        short = least if reply is None else need(prompt.tariff, tokens, wanted, hold_back=not asks)
        progress.exhausted = _short_of(run, room, day, short)

    if progress.exhausted:
        if asks and progress.exhausted not in _DAILY:
            await _ask_for_more(tx, served, progress.exhausted, least)
            return None
        await _note_daily_cap(tx)
        purpose, wanted = "closing", _LONGEST_CLOSING
        sent, tokens, reply = _closing_request(run, prompt, messages, room)
        if reply is None or not 0 < run.usage.steps < run.budget.steps or progress.must_compact:
            await ending.finish(services, tx, exhausted(run, least))
            return None

    assert reply is not None
    worst = prompt.tariff.worst(tokens, reply)
    if later := _wait_for_room(run, day, worst):
        return later
    # A change of `tool_choice` loses the cache, so a summary is first asked for without one.
    words_only = purpose == "closing" or (purpose == "summary" and bool(progress.discards or prompt.output_format))
    request = prompt.request(sent, reply, words_only=words_only)
    return Inquiry(progress.step + 1, purpose, prompt, messages, request, worst, reply < wanted)


async def side_inquiry(
    services: Services, tx: RunTx, purpose: Purpose, prompt: Prompt, messages: list[Message], wanted: int
) -> Inquiry | Later | None:
    """A call outside the transcript, under the same caps. It may use what was held back."""
    run = tx.run
    day = await spend.day_left(tx.connection, run.tenant, run.user, tx.now)
    room = room_left(run.budget, run.usage, day.unspent if day else None)
    tokens = (size.of_prompt(prompt) + size.of_messages(messages)).most
    reply = largest_reply(room, prompt.tariff, tokens, wanted, hold_back=False)
    if reply is None or run.usage.steps >= run.budget.steps:
        short = need(prompt.tariff, tokens, wanted, hold_back=False)
        run.progress.exhausted = _short_of(run, room, day, short) if reply is None else "steps"
        await _note_daily_cap(tx)
        await ending.finish(services, tx, exhausted(run))
        return None
    worst = prompt.tariff.worst(tokens, reply)
    if later := _wait_for_room(run, day, worst):
        return later
    return Inquiry(run.progress.step + 1, purpose, prompt, messages, prompt.request(messages, reply), worst, False)


def exhausted(run: RunRow, needed: Usage | None = None) -> Ending:
    cap = run.progress.exhausted or "usd"
    what = _DAILY.get(cap) or f"The budget for {cap} ({getattr(run.budget, cap)})"
    detail = f"{what} does not allow another step."
    if needed and not run.usage.tokens and cap not in ("steps", "seconds"):
        amount = f"{needed.tokens:,} tokens" if cap == "tokens" else f"${needed.usd:.4f}"
        detail = f"{what} does not allow a first step, which has to reserve {amount}."
    return Ending(reason="budget_exhausted", detail=detail)


async def _note_daily_cap(tx: RunTx) -> None:
    if (cap := tx.run.progress.exhausted) and cap in _DAILY:
        await spend.note_ended_run(tx, cap)


def _wait_for_room(run: RunRow, day: DayLeft | None, worst: Usage) -> Later | None:
    if day is None or worst.usd <= day.unreserved:
        run.progress.waits = 0
        return None
    # Backing off, or a crowd of waiting runs would slow down the very calls that it waits for.
    run.progress.waits += 1
    pause = 2 ** min(run.progress.waits - 1, 4) * random.uniform(0.3, 1.0)
    return Later("Other runs hold reservations against the daily cap.", pause, "model")


def _closing_request(
    run: RunRow, prompt: Prompt, messages: list[Message], room: Room
) -> tuple[list[Message], int, int | None]:
    """What was held back could not allow for the latest results, so they are cut short when they do not fit."""
    notice: list[Message] = [{"role": "user", "content": [blocks.notice(_CLOSING)]}]
    unseen = len(compaction.split(messages)[1][1:])
    seen = messages[: len(messages) - unseen]
    for sent in (messages, seen + compaction.shortened(messages[len(seen) :], 0)):
        tokens = (_size(run, prompt, sent) + size.of_messages(notice)).most
        reply = largest_reply(room, prompt.tariff, tokens, _LONGEST_CLOSING, hold_back=False)
        if reply is not None:
            break
    return sent + notice, tokens, reply


def _short_of(run: RunRow, room: Room, day: DayLeft | None, wanted: Usage) -> str | None:
    cap = room.lacks(wanted)
    return day.cap if day and cap == "usd" and day.unspent == room.usd else cap


async def _ask_for_more(tx: RunTx, served: Served, cap: str, least: Usage) -> None:
    run = tx.run
    now = getattr(run.budget, cap)
    raised = max(now * 2, 1 if cap == "tool_calls" else 0)
    if cap in ("tokens", "usd"):
        raised = max(raised, getattr(run.usage, cap) + getattr(least, cap) * 2)
    opened = await reviews.open_review(
        tx,
        "budget",
        served.review_seconds,
        summary=f"Raise the budget for {cap} from {now} to {raised}",
        why=f"The budget for {cap} has run out, after {run.usage.steps} steps and ${run.usage.usd:.4f}.",
        arguments={cap: str(raised) if cap == "usd" else raised},
        input_schema=type(run.budget).model_json_schema(),
        preview=run.notes,
        risk="The run spends more, and may still not finish.",
    )
    run.progress.review_id = opened.review.id


def _size(run: RunRow, prompt: Prompt, messages: list[Message]) -> Size:
    """The model's own count as far as it goes, and an estimate for the messages added since."""
    progress = run.progress
    if not progress.measured_tokens:
        return size.of_prompt(prompt) + size.of_messages(messages) + size.of_loaded_tools(prompt, messages)
    added = messages[len(messages) - (progress.next_message - progress.measured_messages) :]
    measured = Size(progress.measured_tokens, progress.measured_tokens)
    return measured + size.of_messages(added) + size.of_loaded_tools(prompt, added)


def _needs_summary(run: RunRow, prompt: Prompt, messages: list[Message], whole: Size) -> bool:
    if run.progress.must_compact:
        return True
    if whole.likely < prompt.context_tokens * 0.9:
        return size.media_bytes(messages) > _MOST_MEDIA_BYTES and len(messages) > 3
    # A summary that frees little would be followed by another at once.
    older, _ = compaction.split(messages)
    return size.of_messages(older[1:]).likely > prompt.context_tokens // 5


def _summary_request(run: RunRow, prompt: Prompt, messages: list[Message], whole: Size) -> tuple[list[Message], int]:
    older, _ = compaction.split(messages)
    notice: list[Message] = [{"role": "user", "content": [blocks.notice(compaction.ASK)]}]
    if not run.progress.overflows:
        return older + notice, whole.most + size.of_messages(notice).most
    sent = compaction.flattened(older, min(whole.likely, prompt.context_tokens) * 3 >> run.progress.overflows) + notice
    return sent, (size.of_prompt(prompt) + size.of_messages(sent)).most
