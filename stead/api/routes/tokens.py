"""Tokens for end users' browsers."""

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict, Field

from stead.api.backend import Back, Who
from stead.api.bodies import Exact
from stead.api.routing import Route
from stead.core.chat import IssuedToken
from stead.core.errors import Conflict, Forbidden
from stead.store import runs, tokens

router = APIRouter(prefix="/v1/runs", tags=["runs"], route_class=Route)


class NewToken(BaseModel):
    model_config = ConfigDict(extra="forbid")

    seconds: int = Field(default=3600, ge=1, le=86_400, description="How long it works.")


@router.post("/{run_id}/tokens", status_code=201)
async def create_token(run_id: str, back: Back, who: Who, body: Exact[NewToken] | None = None) -> IssuedToken:
    """A token for the user of this run's conversation. It reaches only that chat, and ends early with this key."""
    who.require("submit")
    if who.kind != "key":
        raise Forbidden("Only an API key makes tokens.")
    seconds = (body or NewToken()).seconds
    async with back.db.transaction() as connection:
        run = await runs.get(connection, run_id, who.scope)
        if run.ancestors:
            raise Conflict(f"A sub-agent's run has no chat of its own. Make the token for {run.root_id}.")
        tx = await runs.lock_latest(connection, run.conversation_id)
        tx.run.require_content()
        tx.spoken_to_by(who.key_id)  # It could speak through the token, so it is no second person for four eyes.
        await tx.flush()
        return await tokens.issue(connection, run.conversation_id, seconds, who, back.settings.api_key or "")
