"""The STEAD_SLACK_ settings, checked, and which channel a review goes to."""

import json
import re
from dataclasses import dataclass, field
from typing import Any, Self

from stead.core.errors import SteadError
from stead.core.policy import is_for_the_user
from stead.core.records import Review
from stead.settings import Settings
from stead.store.keys import TENANT_PATTERN

_EXAMPLE = '{"finance": "C0123ABCD", "*": "C0456EFGH", "acme": {"*": "C0789IJKL"}}'
_ANY_GROUP = "*"
_API_URL = r"https://[^\s?#]+|http://(localhost|127\.0\.0\.1|\[::1\])(:\d+)?(/[^\s?#]*)?"


@dataclass(frozen=True)
class Channels:
    by_tenant: dict[str, dict[str, str]]
    """Each tenant's channel for each group."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read STEAD_SLACK_CHANNELS. An entry is a group of the tenant `default`, or a tenant with its own groups."""
        try:
            entries = json.loads(text)
        except ValueError:
            entries = None
        if not entries or not isinstance(entries, dict):
            raise SteadError(f"Set STEAD_SLACK_CHANNELS to a JSON object like this: {_EXAMPLE}")
        channels = cls({})
        for name, entry in entries.items():
            if not isinstance(entry, dict):
                channels._add("default", name, entry)
                continue
            for group, channel in entry.items():
                channels._add(name, group, channel)
        return channels

    def _add(self, tenant: str, group: str, channel: Any) -> None:
        if not re.fullmatch(TENANT_PATTERN, tenant):
            raise SteadError(f"STEAD_SLACK_CHANNELS: {tenant!r} is not the name of a tenant.")
        if not isinstance(channel, str) or not re.fullmatch(r"[CG][A-Z0-9]{2,30}", channel):
            raise SteadError(
                f"STEAD_SLACK_CHANNELS: {channel!r} is not a channel's id, like C0123ABCD. Its link ends with the id."
            )
        if (owner := self.tenant_of(channel)) not in (None, tenant):
            raise SteadError(f"STEAD_SLACK_CHANNELS gives {channel} to both {owner} and {tenant}. Give each its own.")
        self.by_tenant.setdefault(tenant, {})[group] = channel

    def tenant_of(self, channel: str) -> str | None:
        return next((tenant for tenant, groups in self.by_tenant.items() if channel in groups.values()), None)

    def of_group(self, tenant: str, group: str | None) -> str | None:
        groups = self.by_tenant.get(tenant, {})
        return groups.get(group or _ANY_GROUP, groups.get(_ANY_GROUP))

    def home_of(self, tenant: str, review: Review) -> str | None:
        """The channel of those whom a review asks first. What the conversation's user is asked has none."""
        if is_for_the_user(review):
            return None
        return self.of_group(tenant, review.reviewers)

    def of_review(self, tenant: str, review: Review) -> list[str]:
        """The channels of everyone who may by now decide a review."""
        found = [self.home_of(tenant, review)]
        if review.escalated_to:
            found.append(self.of_group(tenant, review.escalated_to))
        return [channel for channel in dict.fromkeys(found) if channel]


@dataclass(frozen=True)
class Config:
    channels: Channels
    public_url: str
    api_url: str
    link_by_email: bool
    bot_token: str = field(repr=False)
    signing_secret: str | None = field(repr=False)
    app_token: str | None = field(repr=False)

    @classmethod
    def of(cls, settings: Settings) -> Self | None:
        """None when Slack is off. Raises `SteadError` when it is only partly set up."""
        if not settings.uses_slack:
            return None
        bot_token = (settings.slack_bot_token or "").strip()
        app_token = (settings.slack_app_token or "").strip()
        if not re.fullmatch(r"xoxb-[!-~]+", bot_token):
            raise SteadError("Set STEAD_SLACK_BOT_TOKEN to the app's Bot User OAuth Token, which starts with xoxb-.")
        if app_token and not re.fullmatch(r"xapp-[!-~]+", app_token):
            raise SteadError("STEAD_SLACK_APP_TOKEN must be an app-level token, which starts with xapp-.")
        if not (app_token or settings.slack_signing_secret):
            raise SteadError(
                "Set STEAD_SLACK_APP_TOKEN for Socket Mode, or STEAD_SLACK_SIGNING_SECRET for signed requests."
            )
        if not settings.public_url:
            raise SteadError("Set STEAD_PUBLIC_URL to the console's address, which Slack's messages link to.")
        if not re.fullmatch(_API_URL, settings.slack_api_url):
            raise SteadError("STEAD_SLACK_API_URL must be an https:// URL. Only loopback may use http://.")
        return cls(
            channels=Channels.parse(settings.slack_channels or ""),
            public_url=settings.public_url,
            api_url=settings.slack_api_url,
            link_by_email=settings.slack_link_by_email,
            bot_token=bot_token,
            signing_secret=settings.slack_signing_secret,
            app_token=app_token or None,
        )
