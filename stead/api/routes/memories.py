"""Long-term memory, for a tenant's administrators. The API has no embedder: it searches by key and words."""

from datetime import UTC, datetime, timedelta
from typing import Annotated, Literal, Self

from fastapi import APIRouter, Query
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from stead.api.backend import Back, Backend, Cursor, Page, Who, position
from stead.api.bodies import Exact
from stead.api.listing import NEWEST, SINCE, UNTIL, Time
from stead.api.routing import Route
from stead.core.errors import Conflict, Forbidden, Invalid, NotFound
from stead.core.policy import Caller
from stead.memory import drafts, keeping
from stead.memory.options import LIFETIME, LONGEST
from stead.memory.search import MAX_QUERY, search
from stead.runs.requests import Words, having
from stead.store import calls, family, memories, memory_index, runs
from stead.store.database import Connection
from stead.store.keys import TENANT_PATTERN, Label
from stead.store.memories import MAX_KEY, Kind, MemoryEntry, Scope
from stead.store.time_range import TimeRange

router = APIRouter(prefix="/v1/memories", tags=["memory"], route_class=Route)

MAX_TEXT = 4000

_Stripped = Annotated[Words, AfterValidator(str.strip)]


class Selection(BaseModel):
    # A misspelt filter must not widen a deletion.
    model_config = ConfigDict(extra="forbid")

    tenant: str | None = Field(default=None, pattern=TENANT_PATTERN, description="For the operator.")
    user: Label | None = None
    agent: Label | None = None
    run_id: Label | None = None

    def one_scope(self) -> Scope:
        if (self.user is None) == (self.agent is None):
            raise ValueError("name the scope: give either `user` or `agent`")
        return "user" if self.user else "agent"


class Listing(Selection):
    q: str | None = Field(default=None, min_length=1, max_length=MAX_QUERY, description="Search one scope.")
    kind: Kind | None = None
    key: Label | None = None
    tainted: bool | None = None
    superseded: bool = Field(default=False, description="Include entries that are no longer current.")
    since: Time | None = Field(default=None, description=SINCE)
    until: Time | None = Field(default=None, description=UNTIL)
    cursor: Cursor = None
    limit: int = Field(default=100, ge=1, le=1000)

    @model_validator(mode="after")
    def _searchable(self) -> Self:
        if self.q:
            self.one_scope()
            if self.run_id or self.key or self.cursor or self.superseded or self.tainted is not None:
                raise ValueError("`q` takes no filter but `kind`, `since` and `until`, and has one page")
        return self


class NewMemory(Selection):
    """A fact or a procedure for one scope. With `run_id`, that run is promoted to a procedure."""

    model_config = ConfigDict(
        json_schema_extra={
            "oneOf": [having("user"), having("agent")],
            "anyOf": [having("text"), having("run_id")],
            "not": {"allOf": [having("run_id"), {"required": ["kind"], "properties": {"kind": {"const": "fact"}}}]},
        }
    )

    kind: Literal["fact", "procedure"] | None = Field(default=None, description="A fact, unless a run is promoted.")
    text: Annotated[_Stripped, Field(max_length=MAX_TEXT)] | None = None
    key: Annotated[_Stripped, Field(max_length=MAX_KEY)] | None = None
    lifetime: float = Field(default=LIFETIME.total_seconds(), gt=0, le=LONGEST.total_seconds(), description="Seconds.")

    @model_validator(mode="after")
    def _complete(self) -> Self:
        self.one_scope()
        if not (self.text or self.run_id):
            raise ValueError("give `text`, or the `run_id` of a run to promote")
        if self.run_id and self.kind == "fact":
            raise ValueError("a run is promoted to a procedure, not to a fact")
        return self


class Deleted(BaseModel):
    deleted: int


@router.get("")
async def list_memories(given: Annotated[Listing, Query()], back: Back, who: Who) -> Page[MemoryEntry]:
    """Newest first. With `q`, best first: an exact key, then by the share of the words that an entry holds."""
    tenant = await _authorized_tenant(back, who, given)
    during = TimeRange(given.since, given.until)
    if given.q:
        _require_own_scope(who, given)
        found = []
        has_filter = given.kind or given.since or given.until
        limit = 1000 if has_filter else given.limit
        for episodes in (False, True):
            shelf = memories.shelf(tenant, given.one_scope(), given.user or given.agent, episodes=episodes)
            found += await search(back.db, shelf, given.q, None, limit)
        found.sort(key=lambda entry: -(entry.relevance or 0))
        wanted = [entry for entry in found if given.kind in (None, entry.kind) and entry.created_at in during]
        return Page(items=wanted[: given.limit])
    filters = given.model_dump(include={"user", "agent", "run_id", "kind", "key", "tainted", "superseded"})
    async with back.db.connection() as connection:
        before = position(given.cursor, NEWEST)
        found = await memories.listed(
            connection, before, given.limit + 1, during, agents=who.agents, tenant=tenant, **filters
        )
    return Page.of([(entry.seq, entry) for entry in found], given.limit)


@router.post("", status_code=201)
async def add_memory(body: Exact[NewMemory], back: Back, who: Who) -> MemoryEntry:
    """It is found by its words at once, and by meaning when a worker has embedded it."""
    _require_own_scope(who, body)
    now = datetime.now(UTC)
    default_kind: Kind = "fact"
    observation = f"Added with the key {who.key_id}."
    if body.run_id:
        default_kind = "procedure"
        observation = f"Promoted with the key {who.key_id}."
    entry = MemoryEntry(
        **body.model_dump(include={"user", "agent", "key", "run_id"}),
        tenant=await _authorized_tenant(back, who, body),
        scope=body.one_scope(),
        kind=body.kind or default_kind,
        text=body.text or "",
        source="person",
        observation=observation,
        created_at=now,
        expires_at=now + timedelta(seconds=body.lifetime),
    )
    async with back.db.transaction() as connection:
        if body.run_id:
            await _promote(connection, entry, body.run_id)
        await keeping.keep(connection, entry)
    return entry


@router.delete("")
async def delete_memories(given: Annotated[Selection, Query()], back: Back, who: Who) -> Deleted:
    """Everything from one run and its sub-agents, about one user, or of one agent. Filters combine."""
    tenant = await _authorized_tenant(back, who, given)
    if not (given.user or given.agent or given.run_id):
        raise Invalid("Say what to delete: give `run_id`, `user` or `agent`.")
    async with back.db.transaction() as connection:
        filters = given.model_dump(exclude={"tenant"})
        return Deleted(deleted=await memories.delete_all(connection, tenant=tenant, **filters))


@router.get("/{memory_id}")
async def get_memory(memory_id: str, back: Back, who: Who) -> MemoryEntry:
    who.require("admin")
    async with back.db.connection() as connection:
        entry = await memories.get(connection, memory_id, who.scope)
    if not who.may_use(entry.agent if entry.scope == "agent" else None):
        raise NotFound(f"There is no memory {entry.id}.")
    return entry


@router.post("/{memory_id}/confirm")
async def confirm_memory(memory_id: str, back: Back, who: Who) -> MemoryEntry:
    """Vouch for an entry: it taints no run from now on. A superseded one becomes current again."""
    entry = await get_memory(memory_id, back, who)
    async with back.db.transaction() as connection:
        return await keeping.confirm(connection, entry, who.key_id)


@router.delete("/{memory_id}", status_code=204)
async def delete_memory(memory_id: str, back: Back, who: Who) -> None:
    """The entries that it superseded go with it."""
    entry = await get_memory(memory_id, back, who)
    async with back.db.connection() as connection:
        await memories.delete(connection, entry)


async def _authorized_tenant(back: Backend, who: Caller, given: Selection) -> str:
    """Check that the caller is an admin and that memory is set up, and return the tenant that the request is about."""
    who.require("admin")
    if given.tenant and who.scope not in (None, given.tenant):
        raise NotFound("There is no such tenant.")
    await memory_index.ensure(back.db)
    if given.run_id:
        async with back.db.connection() as connection:
            if not who.may_use(await family.root_agent(connection, given.run_id)):
                raise runs.NoSuchRun(given.run_id)
            return (await runs.get(connection, given.run_id, given.tenant or who.scope)).tenant
    return given.tenant or who.tenant


def _require_own_scope(who: Caller, given: Selection) -> None:
    """Every agent reads a user's memories, so a key with `agents` reaches only its agents' own."""
    if not who.may_use(given.agent):
        raise Forbidden("A key with `agents` reaches only those agents' own memories. Name one in `agent`.")


async def _promote(connection: Connection, entry: MemoryEntry, run_id: str) -> None:
    """Fill in a procedure from the run that it is promoted from."""
    run = await runs.get(connection, run_id, entry.tenant)
    run.require_content()
    if (run.status, run.reason) != ("resolved", None):
        raise Conflict(f"Only a run that reached its goal can be promoted. This one is {run.reason or run.status}.")
    if entry.user and run.user not in (None, entry.user):
        raise Invalid("user: that run was another user's.")
    entry.user = entry.user or run.user
    entry.agent = entry.agent or run.agent
    if not entry.text:
        # Nobody has read this text yet, so it is as tainted as its run.
        entry.text = drafts.procedure(run, await calls.of_run(connection, run_id))
        entry.taint = run.taint
    if len(entry.text) > MAX_TEXT:
        raise Invalid(f"That run's steps take more than {MAX_TEXT:,} characters. Give a shorter `text`.")
