"""Checks the Slack app's tokens, scopes and channels. It posts nothing."""

from collections.abc import AsyncIterator, Callable
from typing import Any

from slack_sdk.web import SlackResponse

from stead.core.errors import SteadError
from stead.doctor.findings import Finding
from stead.settings import Settings
from stead.slack import web
from stead.slack.config import Config
from stead.slack.manifest import manifest
from stead.slack.web import SlackFailed
from stead.store import slack_messages
from stead.store.database import Database


async def findings(settings: Settings, db: Database | None) -> AsyncIterator[Finding]:
    """There are none while Slack is off."""
    try:
        config = Config.of(settings)
    except SteadError as error:
        yield Finding("FAIL", "Slack", str(error))
        return
    if config is None:
        return
    client = web.connect(config)
    try:
        bot = await web.call(client.auth_test)
    except SlackFailed as error:
        yield Finding("FAIL", "Slack", f"STEAD_SLACK_BOT_TOKEN: {error}")
        return
    yield _scopes(config, bot)
    if config.app_token:
        ok = "Slack accepts the app-level token."
        yield await _try("Slack's Socket Mode", ok, client.apps_connections_open, app_token=config.app_token)
    for tenant, groups in config.channels.by_tenant.items():
        for channel in dict.fromkeys(groups.values()):
            ok = f"The app is in this channel of the tenant {tenant}."
            yield await _try(f"Slack channel {channel}", ok, client.conversations_history, channel=channel, limit=1)
    if not settings.oidc_issuer:
        yield Finding("note", "Slack", "No press will count: only people can be linked, and single sign-on is off.")
    if db:
        async with db.connection() as connection:
            failures = await slack_messages.failures(connection)
        for problem, count in failures:
            yield Finding("note", "Slack", f"Reviews that are not up to date there: {count}. {problem}")


def _scopes(config: Config, bot: SlackResponse) -> Finding:
    headers = {name.lower(): value for name, value in bot.headers.items()}
    granted = headers.get("x-oauth-scopes", "").replace(",", " ").split()
    needed = manifest(link_by_email=config.link_by_email)["oauth_config"]["scopes"]["bot"]
    if missing := [scope for scope in needed if scope not in granted]:
        return Finding("FAIL", "Slack", f"The app lacks the scopes {', '.join(missing)}. Add them, and reinstall it.")
    return Finding("ok", "Slack", f"The app is installed in {bot['team']}, whose team id is {bot['team_id']}.")


async def _try(subject: str, ok: str, method: Callable[..., SlackResponse], **arguments: Any) -> Finding:
    try:
        await web.call(method, **arguments)
    except SlackFailed as error:
        return Finding("FAIL", subject, str(error))
    return Finding("ok", subject, ok)
