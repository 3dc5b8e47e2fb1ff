"""Checks Postgres, Temporal and the toolsets that reach outside the worker."""

import os
from collections.abc import AsyncIterator, Iterable

from stead.core.errors import SteadError
from stead.doctor.findings import Finding
from stead.engine.deployed_agent import DeployedAgent
from stead.settings import Settings
from stead.store import health
from stead.store.database import Database, DatabaseAway
from stead.temporal import Temporal, TemporalAway
from stead.tools.toolset import check

_NONE_NAMED = "None is named, and `stead up` is not running here. It starts its own. For another, set {variable}."


async def postgres(settings: Settings) -> tuple[Finding, Database | None]:
    """Also returns the database, if it can be used. The caller closes it."""
    if not settings.database_url:
        return Finding("skip", "Postgres", _NONE_NAMED.format(variable="STEAD_DATABASE_URL")), None
    try:
        db = await Database.connect(settings.database_url, 2, settings.encryption_key)
    except SteadError as error:
        return Finding("FAIL", "Postgres", str(error)), None
    try:
        return Finding("ok", "Postgres", await health.examine(db)), db
    except (SteadError, DatabaseAway) as error:
        await db.close()
        return Finding("FAIL", "Postgres", str(error)), None


async def temporal(settings: Settings) -> Finding:
    if not (settings.database_url or any(name.startswith("TEMPORAL_") for name in os.environ)):
        return Finding("skip", "Temporal", _NONE_NAMED.format(variable="TEMPORAL_ADDRESS"))
    try:
        connected = await Temporal.connect(settings)
        await connected.ping()
    except SteadError as error:
        return Finding("FAIL", "Temporal", str(error))
    except TemporalAway as error:
        return Finding("FAIL", "Temporal", f"It does not answer ({error}). Check the server and TEMPORAL_ADDRESS.")
    address = connected.client.service_client.config.target_host
    return Finding("ok", "Temporal", f"The namespace {connected.client.namespace} answers at {address}.")


async def toolsets(agents: Iterable[DeployedAgent]) -> AsyncIterator[Finding]:
    """No tool of an MCP server is called."""
    owners = {toolset: deployed.agent.name for deployed in agents for toolset in deployed.toolsets}
    for toolset, agent in owners.items():
        subject = f"{type(toolset).__name__} of {agent}"
        try:
            if found := await check(toolset):
                yield Finding("ok", subject, found)
        except SteadError as error:
            yield Finding("FAIL", subject, str(error))
