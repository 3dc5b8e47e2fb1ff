"""A Slack user, and their link to a person."""

from datetime import datetime

from pydantic import BaseModel, ConfigDict, Field


class SlackUser(BaseModel):
    model_config = ConfigDict(extra="forbid")

    team_id: str = Field(pattern=r"^[TE][A-Z0-9]{2,30}$", description="The id of their workspace.")
    user_id: str = Field(pattern=r"^[UW][A-Z0-9]{2,30}$", description="Their member id.")


class SlackLink(BaseModel):
    """The Slack user whose presses count as a person's."""

    team_id: str
    user_id: str
    linked_by: str | None = Field(description="The admin's name, or null if the person was linked by their email.")
    linked_at: datetime
