"""The tools that depend on who a run's user is: listed once for the run, and declared on each worker that has it."""

import asyncio
import logging
from typing import Any

from stead.core import events
from stead.core.errors import RecordBehind, RetryLater
from stead.core.text import digest, visible
from stead.engine import tool_context
from stead.engine.services import Services
from stead.runs import consenting
from stead.store import runs, tool_listings
from stead.store.runs import RunRow, RunTx
from stead.threads import off_loop
from stead.tools.runner import Attempt
from stead.tools.toolset import PerUser

log = logging.getLogger(__name__)

_LISTING_SECONDS = 120
_RETRY_SECONDS = 3


def are_unlisted(services: Services, run: RunRow) -> bool:
    deployed = services.agents.get(run.agent)
    return bool(deployed and deployed.per_user) and run.progress.opening.listings is None


async def list_for(services: Services, run: RunRow) -> None:
    """List the run's tools, or make it wait: for a server that is down, or for its user to sign in.

    It goes on without a server that will not have this user.
    """
    servers = services.deployed(run).per_user
    attempts = await asyncio.gather(*(_list(services, run, server) for server in servers))
    tried = list(zip(servers, attempts, strict=True))
    listings = {server.key: attempt.value for server, attempt in tried}
    listings_hash = await off_loop(digest, listings)
    failed = [attempt for attempt in attempts if attempt.kind not in ("returned", "tool_error")]

    async with runs.locked(services.db, run.id) as tx:
        progress = tx.run.progress
        if tx.run.halted or progress.opening.listings or progress.review_id:
            return
        for server, attempt in tried:
            if attempt.kind == "transient" and (review_id := await consent_awaited(services, tx, server)):
                progress.review_id = review_id
                return
        if not failed:
            await tool_listings.save(tx.connection, run.id, listings)
            progress.opening.listings = listings_hash
            for server, attempt in tried:
                if attempt.kind == "tool_error":
                    log.warning("Run %s goes on without %s. %s", run.id, server.label, visible(attempt.message))
                    tx.emit(events.ToolsWithheld(server=server.label, why=attempt.message))
    if failed:
        raise RetryLater(f"The run's tools could not be listed. {visible(failed[0].message)}", _RETRY_SECONDS, "tool")
    await load(services, tx.run)


async def _list(services: Services, run: RunRow, server: PerUser) -> Attempt:
    ctx = await tool_context.for_listing(services, run, server)
    listed: list[Any] = []

    # The runner would turn a result into text to mask it. The toolset has masked this one.
    async def list_tools(ctx: Any) -> None:
        listed.extend(await server.list_tools(ctx))

    attempt = await services.runner.run(
        list_tools, ctx, timeout=_LISTING_SECONDS, name=f"the listing of {server.label}"
    )
    return Attempt("returned", listed) if attempt.kind == "returned" else attempt


async def consent_awaited(services: Services, tx: RunTx, server: PerUser | None) -> str | None:
    """The id of the review in which the run's user is asked to sign in to this server, while that is open."""
    if server is None or server.signs_in_to is None:
        return None
    return await consenting.awaited(tx, server.signs_in_to, services.agents[tx.run.agent].review_seconds)


async def load(services: Services, run: RunRow) -> None:
    """Make `services.deployed(run)` know the run's own tools. Call it outside any transaction."""
    deployed = services.agents.get(run.agent)
    listings_hash = run.progress.opening.listings
    if deployed is None or listings_hash is None or deployed.as_listed(listings_hash):
        return
    async with services.db.connection() as connection:
        listings = await tool_listings.load(connection, run.id)
    if listings is None:
        raise RecordBehind("it lacks the tools that were listed for the run")
    deployed.keep(listings_hash, await off_loop(deployed.with_listings, listings))


async def load_by_id(services: Services, run_id: str) -> None:
    if not any(deployed.per_user for deployed in services.agents.values()):
        return
    async with services.db.connection() as connection:
        try:
            run = await runs.get(connection, run_id)
        except runs.NoSuchRun:  # The work itself knows what that means.
            return
    await load(services, run)
