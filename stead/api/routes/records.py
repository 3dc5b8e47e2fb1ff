"""Auditing, keeping and erasing what runs leave behind."""

from typing import Annotated

from fastapi import APIRouter, Path, Response
from pydantic import BaseModel
from pydantic_core import to_json

from stead.api.backend import Back, OtherTenant, Who
from stead.api.bodies import Exact
from stead.api.routes.tenants import Tenant
from stead.api.routing import Route
from stead.runs import erasing
from stead.store import audit, erasure, runs
from stead.store.erasure import Retention
from stead.threads import off_loop

router = APIRouter(prefix="/v1", tags=["records"], route_class=Route)


class Erased(BaseModel):
    runs: list[str]


@router.get("/runs/{run_id}/audit", response_model=audit.Audit)
async def get_audit(run_id: str, back: Back, who: Who) -> Response:
    """The exact inputs, calls and decisions, with nothing redacted but secrets."""
    who.require("admin")
    found = await audit.audit(back.db, run_id, who.scope)
    return Response(await off_loop(_serialize, found), media_type="application/json")


@router.put("/runs/{run_id}/hold", status_code=204)
async def hold_run(run_id: str, back: Back, who: Who) -> None:
    """Keep a run from retention and erasure."""
    await _set_hold(run_id, back, who, held=True)


@router.delete("/runs/{run_id}/hold", status_code=204)
async def release_run(run_id: str, back: Back, who: Who) -> None:
    await _set_hold(run_id, back, who, held=False)


@router.delete("/runs/{run_id}")
async def erase_run(run_id: str, back: Back, who: Who) -> Erased:
    """Erase a run's content, with its conversation, sub-agents and forks. Who decided what remains."""
    who.require("admin")
    async with back.db.transaction() as connection:
        run = await runs.get(connection, run_id, who.scope)
        return Erased(runs=await erasing.erase(connection, [run.root_id], by=who))


@router.delete("/users/{user:path}")
async def erase_user(
    user: Annotated[str, Path(min_length=1)],
    back: Back,
    who: Who,
    tenant: OtherTenant = None,
) -> Erased:
    """Erase the runs, memories and secrets of one user."""
    tenant = who.administered(tenant)
    async with back.db.transaction() as connection:
        erased = await erasing.erase(connection, await erasure.of_user(connection, tenant, user), by=who)
        await erasure.forget_user(connection, tenant, user)
    return Erased(runs=erased)


@router.get("/tenants/{tenant}/retention")
async def get_retention(tenant: Tenant, back: Back, who: Who) -> Retention:
    async with back.db.connection() as connection:
        return await erasure.get_retention(connection, who.administered(tenant))


@router.put("/tenants/{tenant}/retention")
async def set_retention(tenant: Tenant, body: Exact[Retention], back: Back, who: Who) -> Retention:
    async with back.db.connection() as connection:
        await erasure.set_retention(connection, who.administered(tenant), body)
    return body


def _serialize(value: object) -> bytes:
    """Write an audit's JSON one call, message or event at a time, since pydantic stops other threads while it works."""
    if isinstance(value, audit.Audit):
        fields = [b"%b:%b" % (to_json(name), _serialize(field)) for name, field in value]
        return b"{%b}" % b",".join(fields)
    if isinstance(value, list):
        return b"[%b]" % b",".join(map(_serialize, value))
    return to_json(value)


async def _set_hold(run_id: str, back: Back, who: Who, *, held: bool) -> None:
    who.require("admin")
    async with runs.locked(back.db, run_id, who.scope) as tx:
        erasing.set_hold(tx, who, held=held)
