"""Keeps Slack's messages in step with the reviews in Postgres. Every API replica does so, a review at a time."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from typing import Any

from slack_sdk import WebClient
from slack_sdk.web import SlackResponse

from stead.core.text import digest
from stead.slack import messages, web
from stead.slack.config import Config
from stead.slack.messages import Subject
from stead.slack.web import SlackFailed, SlackRateLimited, SlackRefused
from stead.store import reviews, runs, slack_messages
from stead.store.database import Connection, Database, DatabaseAway
from stead.store.slack_messages import Claim, Message
from stead.threads import off_loop

log = logging.getLogger(__name__)

_POLL_SECONDS = 1.0
_BACKOFF = (10, 30, 60, 120, 300, 600)
_DRAIN_SECONDS = 3
_CLOCK_SKEW = 60
_SEARCHED_SECONDS = 600
"""How long after it was sent a post may still have landed."""
_SEARCHED_PAGES = 20


class _ClaimLost(Exception):
    """This replica was too slow, and another has the review now."""


@asynccontextmanager
async def posting(db: Database, config: Config, client: WebClient) -> AsyncIterator[None]:
    async with db.connection() as connection:
        await slack_messages.queue_unsettled(connection)
    stop = asyncio.Event()
    polling = asyncio.create_task(_poll(db, config, client, stop))
    try:
        yield
    finally:
        stop.set()
        with suppress(TimeoutError):  # What is cut short is taken up again when its claim lapses.
            await asyncio.wait_for(polling, _DRAIN_SECONDS)


async def _poll(db: Database, config: Config, client: WebClient, stop: asyncio.Event) -> None:
    while not stop.is_set():
        next_look = time.monotonic() + _POLL_SECONDS
        try:
            async with db.connection() as connection:
                await slack_messages.notice_changes(connection, list(config.channels.by_tenant))
            while not stop.is_set() and (claim := await _claim(db)):
                await _Turn(db, config, client, claim).take()
                if time.monotonic() > next_look:
                    break
        except DatabaseAway as error:
            log.debug("Slack's messages wait for Postgres: %s", error)
        except Exception:
            log.exception("Could not read which reviews Slack lacks")
        with suppress(TimeoutError):
            await asyncio.wait_for(stop.wait(), max(next_look - time.monotonic(), 0.01))


async def _claim(db: Database) -> Claim | None:
    async with db.connection() as connection:
        return await slack_messages.claim(connection)


@dataclass(frozen=True)
class _Turn:
    """Brings one review's messages up to date, under a claim."""

    db: Database
    config: Config
    client: WebClient
    claim: Claim

    async def take(self) -> None:
        backoff = _BACKOFF[min(self.claim.failures, len(_BACKOFF) - 1)]
        try:
            still_open = await self._sync()
        except _ClaimLost:
            return
        except SlackRateLimited as error:
            async with self.db.connection() as connection:
                await slack_messages.pause(connection, self.claim.tenant, timedelta(seconds=error.seconds))
            await self._fail(str(error), error.seconds)
        except SlackFailed as error:
            await self._fail(str(error), backoff)
        except DatabaseAway:
            raise
        except Exception:
            log.exception("Could not show the review %s in Slack", self.claim.review_id)
            await self._fail("Stead met a bug of its own. The API's log has the traceback.", backoff)
        else:
            async with self.db.connection() as connection:
                await slack_messages.finish(connection, self.claim, still_open=still_open)

    async def _fail(self, error: str, seconds: float) -> None:
        async with self.db.connection() as connection:
            retried = await slack_messages.fail(connection, self.claim, error, timedelta(seconds=seconds))
        what_next = f"Trying again in {seconds:g} s." if retried else "Gave up."
        log.warning("The review %s is not up to date in Slack. %s %s", self.claim.review_id, error, what_next)

    async def _sync(self) -> bool:
        """Returns whether the review is still open. A channel that fails does not keep the others behind."""
        async with self.db.connection() as connection:
            review = (await reviews.get(connection, self.claim.review_id)).review
            run = await runs.get(connection, review.run_id)
            known = await slack_messages.of_review(connection, review.id)
        subject = Subject(review, run.agent, run.business_id, erased=run.erased_at is not None)
        channels = [message.channel for message in known] + self.config.channels.of_review(run.tenant, review)
        failure = None
        for channel in dict.fromkeys(channels):
            try:
                await self._sync_channel(subject, channel, [each for each in known if each.channel == channel])
            except SlackRateLimited:
                raise
            except SlackFailed as error:
                failure = SlackFailed(f"{channel}: {error}")
        if failure:
            raise failure
        return review.status == "open"

    async def _sync_channel(self, subject: Subject, channel: str, known: list[Message]) -> None:
        review = subject.review
        channels = self.config.channels
        by_kind = {message.kind: message for message in known}
        card = await self._resolved(by_kind.get("card", Message(review.id, channel, "card")))
        wanted = review.status == "open" and channel in channels.of_review(self.claim.tenant, review)
        # The operator may have taken the channel from this tenant since the card was posted.
        link_only = channels.tenant_of(channel) != self.claim.tenant
        content = await off_loop(partial(messages.card, subject, self.config.public_url, link_only=link_only))
        if card.ts is None and wanted:
            card = await self._post(card, content)
        elif card.ts and card.shown != digest(content):
            await self._update(card, content)

        if wanted and review.reminded_at and channel == channels.home_of(self.claim.tenant, review):
            reminder = await self._resolved(by_kind.get("reminder", Message(review.id, channel, "reminder")))
            if reminder.ts is None:
                content = messages.reminder(review, self.config.public_url)
                await self._post(reminder, content, thread_ts=card.ts, reply_broadcast=True)

    async def _post(self, message: Message, content: dict[str, Any], **options: Any) -> Message:
        await self._renew()
        await self._record(slack_messages.begin_post, message)
        options |= {"channel": message.channel, "unfurl_links": False, "unfurl_media": False}
        try:
            posted = await web.call(self.client.chat_postMessage, **content, **options)
        except SlackRefused:
            await self._record(slack_messages.forget, message)
            raise
        message = replace(message, ts=posted["ts"], shown=digest(content))
        await self._record(slack_messages.save, message)
        return message

    async def _update(self, message: Message, content: dict[str, Any]) -> None:
        await self._renew()
        try:
            await web.call(self.client.chat_update, channel=message.channel, ts=message.ts, **content)
        except SlackRefused as error:
            if error.code != "message_not_found":  # Someone has deleted it, and it stays so.
                raise
        await self._record(slack_messages.save, replace(message, shown=digest(content)))

    async def _resolved(self, message: Message) -> Message:
        """Find out whether a post that got no answer happened, by looking for it in its channel."""
        if message.ts or message.posted_at is None:
            return message
        found = replace(message, ts=await self._search(message))
        await self._record(slack_messages.save if found.ts else slack_messages.forget, found)
        return found

    async def _search(self, message: Message) -> str | None:
        assert message.posted_at
        sent = message.posted_at.timestamp()
        window = {"oldest": f"{sent - _CLOCK_SKEW:.6f}", "latest": f"{sent + _SEARCHED_SECONDS:.6f}"}
        bot_id = (await web.call(self.client.auth_test))["bot_id"]
        marker = messages.marker(message.review_id, message.kind)
        cursor = None
        for _ in range(_SEARCHED_PAGES):
            await self._renew()
            page = await web.call(
                self.client.conversations_history, channel=message.channel, cursor=cursor, limit=200, **window
            )
            for found in page["messages"]:
                has_marker = any(block.get("block_id") == marker for block in found.get("blocks", []))
                if has_marker and found.get("bot_id") == bot_id:
                    return str(found["ts"])
            if not (cursor := _next_cursor(page)):
                return None
        raise SlackFailed("The channel has too many messages to tell whether this one was posted.")

    async def _renew(self) -> None:
        async with self.db.connection() as connection:
            if not await slack_messages.renew(connection, self.claim):
                raise _ClaimLost

    async def _record(self, write: Callable[[Connection, Message], Awaitable[None]], message: Message) -> None:
        async with self.db.connection() as connection:
            await write(connection, message)


def _next_cursor(page: SlackResponse) -> str | None:
    metadata: dict[str, str] = page.get("response_metadata") or {}
    return metadata.get("next_cursor")
