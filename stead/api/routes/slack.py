"""Presses that Slack sends as signed requests, and people's links to Slack users."""

import logging
import time
from typing import Any
from urllib.parse import parse_qs

from fastapi import APIRouter, Request, Response
from starlette.requests import ClientDisconnect

from stead.api.backend import Back, Who
from stead.api.guard import read_body
from stead.api.routing import Route
from stead.core.errors import Malformed, NotFound
from stead.core.slack import SlackLink, SlackUser
from stead.slack.manifest import ACTIONS_PATH
from stead.store import people, slack_links
from stead.threads import off_loop
from stead.triggers import verifiers

log = logging.getLogger(__name__)
router = APIRouter(tags=["tenants"], route_class=Route)

_LARGEST_PAYLOAD = 1_000_000


# Not in the OpenAPI document: only Slack calls it, with no API key.
@router.post(ACTIONS_PATH, include_in_schema=False)
async def receive_press(request: Request, back: Back) -> Response:
    if back.slack is None or not (secret := back.slack.config.signing_secret):
        raise NotFound("This server takes no requests from Slack. Set STEAD_SLACK_SIGNING_SECRET.")
    try:
        body = await read_body(request, _LARGEST_PAYLOAD)
    except ClientDisconnect as error:
        raise Malformed("The sender hung up before the end of the body.") from error
    received = verifiers.Received(dict(request.headers), body, time.time())
    back.slack.accept(await off_loop(_verified_payload, secret, received))
    return Response()


def _verified_payload(secret: str, received: verifiers.Received) -> Any:
    """None for a request with no payload, such as Slack's check of the certificate."""
    verifiers.verify("slack", secret, received)
    form = parse_qs(received.body.decode(errors="replace"))
    return verifiers.parse_json(form.get("payload", [""])[0].encode())


@router.put("/v1/people/{person_id}/slack")
async def link_slack(person_id: str, body: SlackUser, back: Back, who: Who) -> SlackLink:
    """That Slack user's presses count as this person's decisions. 409 if another person has that Slack user."""
    who.require("admin")
    async with back.db.connection() as connection:
        link = await slack_links.link(connection, await people.get(connection, person_id, who.scope), body, who.name)
    log.info("%s linked %s to the Slack user %s/%s", who.key_id, person_id, link.team_id, link.user_id)
    return link


@router.delete("/v1/people/{person_id}/slack", status_code=204)
async def unlink_slack(person_id: str, back: Back, who: Who) -> None:
    """Their decisions stand. Only an admin can link them again: their email no longer does."""
    who.require("admin")
    async with back.db.connection() as connection:
        await slack_links.unlink(connection, await people.get(connection, person_id, who.scope))
    log.info("%s unlinked %s from Slack", who.key_id, person_id)
