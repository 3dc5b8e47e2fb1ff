"""Settings, from STEAD_ environment variables."""

from pathlib import Path
from typing import Literal

from pydantic import Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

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
    api_decisions_only: bool = False
    drain_seconds: float = Field(default=30, ge=0)
    janitor_seconds: float = Field(default=10, ge=0)
    max_activities: int = Field(default=500, ge=1)
    steps_per_history: int = Field(default=50, ge=1)
    """A worker that takes a run over replays its history within one task's timeout, so histories stay short."""
    max_body_bytes: int = Field(default=10_000_000, ge=1000)

    @classmethod
    def load(cls) -> "Settings":
        try:
            return cls()
        except ValidationError as error:
            first = error.errors()[0]
            raise SteadError(f"STEAD_{str(first['loc'][0]).upper()}: {first['msg']}.") from error
