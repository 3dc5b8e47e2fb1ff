"""What a tool is given for one call: its context, its secrets, and its turn under its rate limit."""

import dataclasses
import os
from functools import partial
from typing import Any

from pydantic import BaseModel, ValidationError

from stead.core.callbacks import url_path
from stead.core.calls import Call
from stead.core.errors import RetryLater, ToolError
from stead.core.records import Decision, Review
from stead.core.text import digest, dumps
from stead.engine import user_code
from stead.engine.services import Services
from stead.engine.workspaces import working_copy
from stead.mcp.accounts import Account, Records
from stead.runs import consenting
from stead.store import callbacks, files, gateway_calls, rates, secrets
from stead.store.database import Connection
from stead.store.runs import RunRow
from stead.tools.bound_tool import BoundTool
from stead.tools.context import Context
from stead.tools.secrets import Mask, Secrets
from stead.tools.toolset import PerUser

_LONGEST_PAUSE = 60


async def bare_context(services: Services, run: RunRow) -> Context:
    """What any of a run's code is told: no secrets and no workspace. Call this outside any transaction."""
    deployed = services.deployed(run)
    async with services.db.connection() as connection:
        history = await services.histories.read(connection, run.root_id)
        # Every attachment taints its run, and the taint passes on to later runs and to sub-agents.
        attached = await files.attachments(connection, history.conversation_id) if run.taint else []
        if run.taint and run.ancestors:  # They came with the answer to a question of the sub-agent's.
            attached += await files.attachments(connection, run.conversation_id)
    return Context(
        run_id=run.id,
        conversation_id=history.conversation_id,
        tenant=run.tenant,
        user=run.user,
        business_id=run.business_id,
        input=await as_model(services, run, deployed.agent.input, run.input),
        attachments=tuple([await services.attachments.load(services.db, file) for file in attached]),
        effects=history.effects,
        earlier_effects=history.earlier_effects,
        deps=deployed.deps_for(run),
    )


async def as_model(services: Services, run: RunRow, model: type[BaseModel] | None, value: Any) -> Any:
    """A run's input or output as an instance of the agent's model for it, while it still fits."""
    try:
        return await user_code.parse_model(services, run, model, dumps(value)) if model else value
    except (ValidationError, ToolError):  # A deploy has changed the model under this run.
        return value


async def context(
    services: Services, run: RunRow, bound: BoundTool | None, approval: Decision | None = None, key: str = ""
) -> Context:
    """Build the context for a tool, or for one of the agent's hooks if `bound` is None.

    Call this outside any transaction: a workspace can take a while to restore.
    """
    known, hidden = await _secrets_of(services, run)
    granted = await _granted(services, run, bound, known) if bound else {}
    hidden += granted.values()  # The user's own were read apart, and may have been replaced in between.
    if bound and not bound.wants_context:
        # Its code never sees the context, but the runner masks its result with these secrets.
        return Context(run_id=run.id, tenant=run.tenant, secrets=Secrets(granted, Mask(hidden)))
    ctx = dataclasses.replace(await bare_context(services, run), approval=approval, idempotency_key=key)
    ctx = dataclasses.replace(ctx, _account=_account(services, run))
    if run.gateway_caller and bound and callable(bound.tool.approval):
        async with services.db.connection() as connection:
            ctx = dataclasses.replace(ctx, earlier_effects=await gateway_calls.other_writes(connection, run))
    workspace = await working_copy.checkout(services, run, ctx)
    url = await _callback_url(services, run, key)
    return dataclasses.replace(ctx, secrets=Secrets(granted, Mask(hidden)), workspace=workspace, _callback_url=url)


async def for_listing(services: Services, run: RunRow, server: PerUser) -> Context:
    """What a server's tools are listed with: the run's user, and their credentials."""
    known, hidden = await _secrets_of(services, run)
    granted = await _granted(services, run, server, known)
    given = Secrets(granted, Mask([*hidden, *granted.values()]))
    return Context(run_id=run.id, tenant=run.tenant, user=run.user, secrets=given, _account=_account(services, run))


def _account(services: Services, run: RunRow) -> Account | None:
    if not (run.user and services.agents[run.agent].per_user):
        return None
    request_consent = partial(consenting.request, services.db, run.id)
    records = Records(services.db, run.tenant, run.user)
    return Account(records, _base_url(services), request_consent, services.log_mask.add)


def _base_url(services: Services) -> str | None:
    base = services.settings.public_url or services.settings.url
    return base and base.rstrip("/")


async def of_read(services: Services, run: RunRow, bound: BoundTool, call: Call, approval: Review | None) -> Context:
    return await context(services, run, bound, approval.decision if approval else None, key_of_read(call))


def key_of_read(call: Call) -> str:
    return digest(call.run_id, call.step, call.index)


async def mask_of(services: Services, run: RunRow) -> Mask:
    """For text that no tool returned, and so the runner has not masked: a callback's."""
    _, hidden = await _secrets_of(services, run)
    return Mask(hidden)


async def _secrets_of(services: Services, run: RunRow) -> tuple[dict[str, str], list[str]]:
    """The secrets that the run's tools name, and every value that is to be masked."""
    deployed = services.deployed(run)
    values = {name: os.environ.get(name) for name in deployed.secrets}
    if values:
        async with services.db.connection() as connection:
            values |= await secrets.values(connection, services.db.cipher, run.tenant, run.user, deployed.secrets)
    known = {name: value for name, value in values.items() if value}
    hidden = [*known.values(), *deployed.hidden]
    services.log_mask.add(hidden)
    return known, hidden


async def _granted(
    services: Services, run: RunRow, bound: BoundTool | PerUser, known: dict[str, str]
) -> dict[str, str]:
    """The secrets that this tool names, as far as they are set."""
    granted = {name: known[name] for name in bound.secrets if name in known and name not in bound.user_secrets}
    if bound.user_secrets:
        async with services.db.connection() as connection:
            cipher = services.db.cipher
            own = await secrets.values(connection, cipher, run.tenant, run.user, bound.user_secrets, own=True)
        granted |= {name: value for name, value in own.items() if value}
    return granted


async def _callback_url(services: Services, run: RunRow, key: str) -> str | None:
    base = _base_url(services)
    if not (base and key):
        return None
    if services.callback_secret is None:
        async with services.db.connection() as connection:
            services.callback_secret = await callbacks.url_secret(connection)
    return base + url_path(services.callback_secret, run.tenant, key)


async def take_turn(services: Services, connection: Connection, bound: BoundTool) -> None:
    """Raises `RetryLater` while the tool is at its rate limit, or this worker cannot start it."""
    if bound.is_async and services.runner.blocker:
        raise user_code.loop_is_blocked(services)
    if bound.rate and (wait := await rates.take(connection, bound.tool.name, *bound.rate)):
        raise RetryLater(f"{bound.tool.name} is at its rate limit.", min(wait, _LONGEST_PAUSE), "tool")
