"""Runs every check in turn, and prints each finding as it comes."""

import os
from collections.abc import Callable, Iterable, Sequence
from contextlib import AsyncExitStack
from decimal import Decimal

from stead.agent import Agent
from stead.doctor import servers, slack
from stead.doctor.findings import Finding
from stead.doctor.models import Examination
from stead.engine import wiring
from stead.engine.deployed_agent import DeployedAgent, deploy_all
from stead.model.router import Router
from stead.settings import Settings
from stead.store import secrets
from stead.store.database import Database


async def visit(
    agents: Sequence[Agent], settings: Settings, tenant: str, show: Callable[[Finding | str], None]
) -> None:
    """`show` is given each finding, and the lines of text between them."""
    deployed = list(deploy_all(agents, settings.model_provider).values())
    async with AsyncExitStack() as stack:
        finding, db = await servers.postgres(settings)
        if db:
            stack.push_async_callback(db.close)
        show(finding)
        show(await servers.temporal(settings))
        async for finding in slack.findings(settings, db):
            show(finding)
        async for finding in servers.toolsets(deployed):
            show(finding)
        if not deployed:
            show(Finding("skip", "Models", "To check them, name your agents, as in: stead doctor agents.py"))
            return

        examinations = _examinations(deployed)
        if not examinations:
            show(Finding("skip", "Models", "A gateway needs none."))
            return
        show(_cost_ahead(examinations))
        router = Router()
        stack.push_async_callback(router.close)
        for examination in examinations:
            show(examination.title)
            if name := examination.choice.endpoint.secret:
                examination.api_key = await _secret(db, tenant, name)
            async for finding in examination.findings(router):
                show(finding)
        show(f"The requests cost ${sum(each.usd for each in examinations):.4f}.")


def _examinations(agents: Iterable[DeployedAgent]) -> list[Examination]:
    """One for each model that an agent, a fallback or a critic uses."""
    found: dict[object, Examination] = {}
    for deployed in agents:
        for choice in deployed.every_model:
            found.setdefault((choice.model, choice.endpoint), Examination(choice, deployed.agent.effort))
        if deployed.is_gateway:
            continue
        _, frozen = deployed.prompt(wiring.runtime_tools_to_show())
        for prompt in frozen.for_each_model:
            found[prompt.model, prompt.endpoint].agents[deployed.agent.name] = prompt
    return list(found.values())


def _cost_ahead(examinations: Sequence[Examination]) -> str:
    estimates = [each.estimate() for each in examinations]
    likely = sum(usd for usd, _ in estimates)
    most = sum((usd for _, usd in estimates), Decimal(0)).quantize(Decimal("0.01"), "ROUND_UP")
    words = f"A few real requests now go to each model. They cost about ${likely:.2f}, and at most ${most}."
    if unpriced := [each.choice.model for each, (_, usd) in zip(examinations, estimates, strict=True) if not usd]:
        words += f" That leaves out what has no price: {', '.join(unpriced)}."
    return words


async def _secret(db: Database | None, tenant: str, name: str) -> str | None:
    stored = {}
    if db:
        async with db.connection() as connection:
            if await connection.fetchval("SELECT to_regclass('secrets')::text"):  # Not before the first start.
                stored = await secrets.values(connection, db.cipher, tenant, None, [name])
    return stored.get(name, os.environ.get(name))
