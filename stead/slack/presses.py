"""Takes the press of a button as a linked person's decision, or tells the presser why it does not count."""

import asyncio
import logging
import re
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from slack_sdk import WebClient

from stead import background
from stead.core.errors import Conflict, Forbidden, NotFound, Refused
from stead.core.policy import Caller
from stead.core.records import Review, Ruling
from stead.core.slack import SlackUser
from stead.runs import deciding
from stead.slack import messages, web
from stead.slack.config import Config
from stead.slack.web import SlackFailed, SlackRateLimited
from stead.store import people, reviews, slack_links, slack_messages
from stead.store.database import Database, DatabaseAway
from stead.temporal import Temporal
from stead.threads import off_loop

log = logging.getLogger(__name__)

_DRAIN_SECONDS = 5
_NOT_A_FULL_MEMBER = ("deleted", "is_bot", "is_restricted", "is_ultra_restricted", "is_stranger")
_LONGEST_WAIT_TO_TELL = 30


@dataclass(frozen=True)
class Press:
    user: SlackUser
    channel: str
    review_id: str
    revision: int
    verdict: Literal["approve", "reject"]

    @classmethod
    def of(cls, payload: Any) -> Self | None:
        """Read an interaction that is known to come from Slack. None if it is not a press of one of our buttons."""
        try:
            (action,) = payload["actions"]
            value = re.fullmatch(r"(rev_\w{1,64}):([0-9]{1,9})", action["value"])
            if payload["type"] != "block_actions" or action["action_id"] not in ("approve", "reject") or not value:
                return None
            # In a channel that is shared with another workspace, `team` is not the presser's.
            user = SlackUser(team_id=payload["user"]["team_id"], user_id=payload["user"]["id"])
            return cls(user, str(payload["channel"]["id"]), value[1], int(value[2]), action["action_id"])
        except (KeyError, TypeError, ValueError):
            return None


@dataclass(frozen=True)
class Presses:
    db: Database
    temporal: Temporal
    config: Config
    client: WebClient
    issuer: str | None
    """The sign-on provider whose people may decide."""
    _in_flight: set[asyncio.Task[None]] = field(default_factory=set)

    def accept(self, payload: Any) -> None:
        """Start on an interaction, and return at once: Slack waits only 3 s for its acknowledgement."""
        if press := Press.of(payload):
            task = asyncio.create_task(self._handle(press))
            self._in_flight.add(task)
            task.add_done_callback(self._in_flight.discard)

    async def drain(self) -> None:
        await background.drain(self._in_flight, _DRAIN_SECONDS)

    async def _handle(self, press: Press) -> None:
        try:
            await self._decide(press)
        except Refused as error:
            await self._tell(press, messages.notice("Your press did not count.", str(error)))
        except Exception as error:
            log.error(
                "Could not take a press for %s: %s",
                *(press.review_id, error),
                exc_info=not isinstance(error, DatabaseAway | SlackFailed),
            )
            what_next = "Unless the message changes, press again. It cannot count twice."
            await self._tell(press, messages.notice("Stead could not confirm your press.", what_next))

    async def _decide(self, press: Press) -> None:
        tenant = self.config.channels.tenant_of(press.channel)
        if tenant is None:
            raise Forbidden("Reviews are not decided in this channel. Open this one in Stead.")
        caller = await self._caller(tenant, press.user)
        review = await self._review_shown(tenant, press)
        ruling = Ruling(verdict=press.verdict, revision=press.revision)
        after = await deciding.decide_through_api(self.db, self.temporal, caller, review, ruling, None)
        if after.status == "open" and any(approval.key_id == caller.key_id for approval in review.approvals):
            raise Conflict("You have approved this already. It waits for someone else.")
        user = press.user
        log.info("%s pressed %s for %s as %s/%s", caller.key_id, press.verdict, review.id, user.team_id, user.user_id)

    async def _review_shown(self, tenant: str, press: Press) -> Review:
        """The review, if it is what a message in that channel showed in full."""
        async with self.db.connection() as connection:
            review = (await reviews.get(connection, press.review_id, tenant)).review
            posted = await slack_messages.of_review(connection, review.id)
        if not any(message.channel == press.channel for message in posted):
            raise NotFound("Stead did not post this review here.")
        if review.status != "open":
            return review  # Deciding it says how it was settled.
        if review.revision != press.revision:
            raise Conflict("The arguments have been edited since that message. Read it again, and then decide.")
        if not await off_loop(messages.takes_presses, review):
            raise Forbidden("This review cannot be shown in full in Slack. Decide it in Stead.")
        return review

    async def _caller(self, tenant: str, user: SlackUser) -> Caller:
        person_id = await self._linked_person(tenant, user)
        if person_id is None and self.config.link_by_email:
            await self._link_by_email(tenant, user)
            person_id = await self._linked_person(tenant, user)
        if person_id is None:
            raise Forbidden(
                "Your Slack account is not linked to a person in Stead. Sign in to Stead once, and ask an admin to"
                f" link you to the team {user.team_id} and the user {user.user_id}."
            )
        async with self.db.connection() as connection:
            person = await people.get(connection, person_id, tenant)
        caller = person.caller()
        if caller is None or person.issuer != self.issuer:
            raise Forbidden("You no longer have access to Stead. Ask an admin.")
        if "review" not in caller.roles:
            raise Forbidden("Deciding takes the role review, which you do not have in Stead.")
        return caller

    async def _linked_person(self, tenant: str, user: SlackUser) -> str | None:
        async with self.db.connection() as connection:
            return await slack_links.person_id_of(connection, tenant, user)

    async def _link_by_email(self, tenant: str, user: SlackUser) -> None:
        """Link a full member of the app's own workspace. Another workspace's admins could claim any address."""
        if user.team_id != (await web.call(self.client.auth_test))["team_id"]:
            return
        member = (await web.call(self.client.users_info, user=user.user_id))["user"]
        email = member.get("profile", {}).get("email")
        if not (email and member.get("is_email_confirmed")) or any(map(member.get, _NOT_A_FULL_MEMBER)):
            return
        async with self.db.connection() as connection:
            if person := await people.find_by_email(connection, email, tenant):
                await slack_links.link_if_new(connection, person, user)

    async def _tell(self, press: Press, notice: dict[str, Any]) -> None:
        """Show a message to the presser alone. It goes by the Web API: a payload's `response_url` is never used."""
        where = {"channel": press.channel, "user": press.user.user_id}
        try:
            try:
                await web.call(self.client.chat_postEphemeral, **where, **notice)
            except SlackRateLimited as error:
                if error.seconds > _LONGEST_WAIT_TO_TELL:
                    raise
                await asyncio.sleep(error.seconds)
                await web.call(self.client.chat_postEphemeral, **where, **notice)
        except SlackFailed as error:
            log.warning("Could not tell %s why their press did not count. %s", press.user.user_id, error)
