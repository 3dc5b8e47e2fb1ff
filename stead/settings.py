"""Settings, from STEAD_ environment variables."""

import os
import re
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict, SettingsError

from stead.core.errors import SteadError


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="STEAD_", env_ignore_empty=True)

    home: Path = Path(".stead")
    url: str | None = None
    api_key: str | None = Field(default=None, repr=False)
    database_url: str | None = Field(default=None, repr=False)
    encryption_key: str | None = Field(default=None, repr=False)
    database_pool: int = Field(default=10, ge=2)
    temporal_ui_url: str | None = None
    model_provider: Literal["anthropic", "bedrock", "vertex"] = "anthropic"
    scripted_url: str | None = None
    """`stead up --scripted` sets this for its workers: the fake that stands in for every model."""
    log_format: Literal["json", "text"] = "json"
    redact: list[re.Pattern[str]] = []
    api_decisions_only: bool = False
    drain_seconds: float = Field(default=30, ge=0)
    janitor_seconds: float = Field(default=10, ge=0)
    retry_seconds: float = Field(default=300, ge=0)
    """How long a run retries a bug in Stead, or waits for a worker that serves its agent."""
    max_activities: int = Field(default=500, ge=1)
    steps_per_history: int = Field(default=50, ge=1)
    """A worker that takes a run over replays its history within one task's timeout, so histories stay short."""
    max_body_bytes: int = Field(default=10_000_000, ge=1000)
    public_url: str | None = None
    """Where people reach the console, for the links in webhooks."""
    webhook_allow: Annotated[list[str], NoDecode] = []
    """The private addresses and networks that webhooks may reach, between commas."""
    oidc_issuer: str | None = None
    oidc_client_id: str | None = None
    oidc_client_secret: str | None = Field(default=None, repr=False)
    oidc_roles: str | None = None
    """JSON, which only the API reads: see stead/identity/roles.py."""
    cors_origins: Annotated[list[str], NoDecode] = []
    """The origins of the pages that may call the API from a browser, between commas."""
    slack_bot_token: str | None = Field(default=None, repr=False)
    slack_app_token: str | None = Field(default=None, repr=False)
    slack_signing_secret: str | None = Field(default=None, repr=False)
    slack_channels: str | None = None
    """JSON, which only the API reads: see stead/slack/config.py."""
    slack_link_by_email: bool = False
    slack_api_url: str = "https://slack.com/api/"

    @field_validator("cors_origins", mode="before")
    @classmethod
    def _parse_origins(cls, given: str | list[str]) -> list[str]:
        entries = given.replace(",", " ").split() if isinstance(given, str) else given
        origins = [entry.lower().removesuffix("/") for entry in entries]
        for origin in origins:
            if not re.fullmatch(r"\*|[a-z][a-z0-9+.-]*://([a-z0-9_.-]+|\[[0-9a-f:]+\])(:[0-9]{1,5})?", origin):
                raise ValueError(f"{origin!r} is not an origin like https://shop.example.com, with no path")
        # A browser leaves a scheme's own port out of the Origin header.
        return [re.sub(r"^(http://.*):80$|^(https://.*):443$", r"\1\2", origin) for origin in origins]

    @field_validator("public_url")
    @classmethod
    def _check_public_url(cls, url: str | None) -> str | None:
        if url and not re.fullmatch(r"https?://[^\s<>|?#]{1,500}", url):
            raise ValueError("give a URL like https://stead.example.com")
        return url

    @field_validator("webhook_allow", mode="before")
    @classmethod
    def _parse_allow_list(cls, given: str | list[str]) -> list[str]:
        entries = given.replace(",", " ").split() if isinstance(given, str) else given
        if entries:
            from stead.net import AllowList  # It loads an HTTP library, which most commands can do without.

            AllowList(entries)
        return entries

    @property
    def traces(self) -> bool:
        """Whether OpenTelemetry's own variables ask for traces."""
        if os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true":
            return False
        if os.environ.get("OTEL_TRACES_EXPORTER") == "none":
            return False
        variables = ("OTEL_TRACES_EXPORTER", "OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
        return any(os.environ.get(name) for name in variables)

    @property
    def fires_schedules(self) -> bool:
        return True

    @property
    def uses_slack(self) -> bool:
        return bool(self.slack_bot_token or self.slack_app_token or self.slack_signing_secret or self.slack_channels)

    def require_database(self) -> str:
        if not self.database_url:
            raise SteadError("Set STEAD_DATABASE_URL, or start a local stack with `stead up`.")
        return self.database_url

    @classmethod
    def load(cls) -> "Settings":
        try:
            return cls()
        except SettingsError as error:
            raise SteadError(
                'STEAD_REDACT must be a JSON list of regular expressions, such as ["EMP-[0-9]+"].'
            ) from error
        except ValidationError as error:
            first = error.errors()[0]
            variable = f"STEAD_{str(first['loc'][0]).upper()}"
            problem = first["msg"].removeprefix("Value error, ")
            raise SteadError(f"{variable}: {problem}.") from error
