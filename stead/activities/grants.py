"""What a tool is given for one call: its context, its secrets, and its turn under its rate limit."""

import dataclasses
import os
from collections.abc import Sequence

from stead.activities import workspaces
from stead.activities.services import Services
from stead.core.errors import Later
from stead.core.records import Decision, Effect, Review
from stead.store import rates, secrets
from stead.store.database import Connection
from stead.store.runs import RunRow
from stead.tools.callee import Callee
from stead.tools.context import Context
from stead.tools.secrets import Mask, Secrets


async def context(
    services: Services,
    run: RunRow,
    callee: Callee | None,
    effects: Sequence[Effect] = (),
    approval: Decision | None = None,
    key: str = "",
    reviews: Sequence[Review] = (),
) -> Context:
    """Call this outside any transaction: a workspace can take a while to restore. No callee means an agent's hook."""
    served = services.served(run)
    values = {name: os.environ.get(name) for name in served.secrets}
    if values:
        async with services.db.connection() as connection:
            values |= await secrets.values(connection, services.db.cipher, run.tenant, run.user, served.secrets)
    known = {name: value for name, value in values.items() if value}
    hidden = [*known.values(), *served.hidden]
    services.log_mask.add(hidden)
    return dataclasses.replace(
        served.context(run, effects, approval, key),
        secrets=Secrets(
            {name: known[name] for name in (callee.secrets if callee else ()) if name in known}, Mask(hidden)
        ),
        workspace=await workspaces.checkout(services, run) if callee is None or callee.wants_context else None,
        reviews=tuple(reviews),
    )


async def take_turn(connection: Connection, callee: Callee) -> None:
    """Raises `Later` while the tool is at its rate limit."""
    if callee.rate and (wait := await rates.take(connection, callee.tool.name, *callee.rate)):
        raise Later(f"{callee.tool.name} is at its rate limit.", wait)
