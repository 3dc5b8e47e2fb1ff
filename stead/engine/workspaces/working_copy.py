"""Restores a run's workspace from Postgres to the worker's disk, and records what each call changes in it."""

import asyncio
import dataclasses
import errno
import logging
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from pathlib import Path

from stead.builtins.sandbox import Keeping, keeping_for
from stead.core.errors import RetryLater, ToolError
from stead.core.origins import Source
from stead.core.records import Ending
from stead.engine import user_code
from stead.engine.services import Services
from stead.engine.workspaces import attachments
from stead.runs.stopping import stop_run
from stead.sandbox import snapshot
from stead.sandbox.copies import Copy
from stead.sandbox.snapshot import Entry, Snapshot
from stead.store import files, origins, runs, workspaces
from stead.store.cipher import Cipher
from stead.store.runs import RunRow, RunTx
from stead.tools.context import Context
from stead.tools.secrets import Mask, Secrets

log = logging.getLogger(__name__)

Save = Callable[[RunTx], Awaitable[None]]

_SPARE_SECONDS = 120
_lent: ContextVar[Copy | None] = ContextVar("workspace", default=None)
"""The copy that this task's call works in. The conversation's newest may be another by the time it ends."""


async def checkout(services: Services, run: RunRow, ctx: Context) -> Path | None:
    """The workspace as last recorded, on this worker's disk. None for an agent without one.

    `ctx` is for the sandbox's setup, if the workspace is new.
    """
    workspace = _Workspace.of(services, run)
    copy = None
    if workspace:
        # Calls that run together share one restore, and one setup.
        copy = await services.single_flight.join(("workspace", run.id), lambda: workspace.checkout(ctx))
    _lent.set(copy)
    return copy.path if copy else None


async def capture(services: Services, run: RunRow, *, keep: bool, finished: bool = False) -> Save | None:
    """Return a function that saves a `local` call's changes, to be called in the transaction that stores its result.

    Without `keep` the changes are dropped. Changes that cannot be saved are dropped too, and raise `ToolError`.
    `finished` says that the attempt's code is known to have stopped.
    """
    workspace = _Workspace.of(services, run)
    copy = _lent.get()
    if workspace is None or copy is None:
        return None
    if not keep:
        if not finished:
            copy.version = None  # A thread that timed out may still be writing there.
        return None  # The next checkout sees what was changed.
    try:
        change = await workspace.advance(copy)
    except (ToolError, OSError) as error:
        copy.version = None
        workspace.copies.keep(copy, 0)
        cause = f"the workspace cannot be read ({error.strerror})" if isinstance(error, OSError) else error
        raise ToolError(f"This call's changes were dropped, because {cause}.") from error

    async def save(tx: RunTx) -> None:
        if change and not await workspaces.save(tx.connection, run.conversation_id, change):
            raise RetryLater("The workspace changed under this call.", 0.1)

    return save


class _Workspace:
    def __init__(self, services: Services, run: RunRow, keeping: Keeping) -> None:
        self._services = services
        self._run = run
        self._setups = keeping.setups
        self._deployed = services.deployed(run)
        self._key = (services.lease.worker, run.conversation_id)
        self._limit_mb = keeping.limit_mb
        self.copies = keeping.copies

    @staticmethod
    def of(services: Services, run: RunRow) -> "_Workspace | None":
        keeping = keeping_for(services.deployed(run).toolsets)
        return _Workspace(services, run, keeping) if keeping else None

    async def checkout(self, ctx: Context) -> Copy | None:
        copy = await self._as_recorded(ctx)
        if copy and self._run.taint and not self._run.halted:  # Only a tainted run can have attachments.
            await self._add_attachments(copy)
        return copy

    async def _as_recorded(self, ctx: Context) -> Copy | None:
        version = await self._version()
        if version is None and self._run.halted:
            return None
        # A tool may go on using the path for as long as its timeout.
        seconds = max(bound.tool.timeout for bound in self._deployed.tools.values()) + _SPARE_SECONDS
        copy = self.copies.find(self._key, seconds)
        if copy and version and copy.version == version and await asyncio.to_thread(self._is_intact, copy):
            return copy
        try:
            copy = await asyncio.to_thread(self.copies.create, self._key)
            try:
                if version:
                    await self._restore(copy, version)
                else:
                    await self._set_up(copy, ctx)
            finally:
                self.copies.keep(copy, seconds if copy.version else 0)
        except OSError as error:
            log.warning("Run %s waits, because its workspace cannot be written: %s", self._run.id, error)
            raise RetryLater(f"This worker cannot write the workspace ({error.strerror}).", 5, "worker") from error
        return copy

    async def advance(self, copy: Copy) -> workspaces.Change | None:
        db = self._services.db
        cipher = None
        if db.cipher:
            async with db.connection() as connection:
                cipher = db.cipher if await workspaces.may_be_sealed(connection) else None
        return await asyncio.to_thread(self._advance, copy, cipher)

    def _advance(self, copy: Copy, cipher: Cipher | None) -> workspaces.Change | None:
        """The copy takes the new version at once. If that is never committed, the next checkout replaces the copy."""
        before = copy.snapshot
        after, contents = snapshot.take(copy.path, before, self._limit_mb, workspaces.digests(before.entries))
        if copy.version and after.entries == before.entries:
            copy.snapshot = after
            return None
        change = workspaces.change(copy.version, before.entries, after.entries, contents, cipher)
        copy.version = change.version
        copy.snapshot = after
        return change

    async def _version(self) -> str | None:
        async with self._services.db.connection() as connection:
            return await workspaces.version(connection, self._run.conversation_id)

    def _is_intact(self, copy: Copy) -> bool:
        """An interrupted attempt, or a tool that is not `local`, may have written to it."""
        before = copy.snapshot
        try:
            now, _ = snapshot.take(copy.path, before, self._limit_mb, workspaces.digests(before.entries))
        except (ToolError, OSError):
            return False
        return now.entries == before.entries

    async def _restore(self, copy: Copy, version: str) -> None:
        async with self._services.db.connection() as connection:
            stored, contents = await workspaces.load(connection, self._services.db.cipher, self._run.conversation_id)
        if await self._version() != version:
            raise RetryLater("The workspace changed while it was being read.", 0.1)
        entries = {path: Entry(*file) for path, file in stored.items()}
        await asyncio.to_thread(snapshot.restore, copy.path, entries, contents)
        copy.version = version
        copy.snapshot = Snapshot(entries)

    async def _set_up(self, copy: Copy, ctx: Context) -> None:
        services = self._services
        run = self._run
        ctx = dataclasses.replace(ctx, workspace=copy.path, secrets=Secrets({}, Mask(self._deployed.hidden)))
        for set_up, seconds in self._setups:
            attempt = await user_code.run(
                services, run.root_id, "the sandbox's setup", set_up, ctx, timeout=seconds + 30
            )
            if attempt.kind != "returned":
                raise await self._stop(attempt.message)
        try:
            change = await self.advance(copy)
        except ToolError as error:
            raise await self._stop(f"With it {error}.") from error
        assert change
        async with services.db.transaction() as connection:
            if not await workspaces.save(connection, run.conversation_id, change):
                raise RetryLater("Another worker has set the workspace up.", 0.1)

    async def _add_attachments(self, copy: Copy) -> None:
        """Add each attachment once, so that the agent may move or delete it. Those that do not fit are left out."""
        db = self._services.db
        conversation_id = self._run.conversation_id
        missing = await attachments.missing(db, conversation_id)
        if not missing:
            return
        change = None
        try:
            await asyncio.to_thread(attachments.write, copy.path, missing)
            change = await self.advance(copy)
        except (ToolError, OSError) as error:
            copy.version = None
            if isinstance(error, OSError) and error.errno == errno.ENOSPC:
                raise RetryLater("This worker's disk is full.", 5, "worker") from error
            log.warning("Run %s: attachments were left out of the workspace: %s", self._run.id, error)
        async with db.transaction() as connection:
            if change and not await workspaces.save(connection, conversation_id, change):
                raise RetryLater("The workspace changed while attachments were added.", 0.1)
            await files.mark_in_workspace(connection, list(missing))
        if copy.version is None:
            raise RetryLater("The workspace is restored without its new attachments.", 0.1)

    async def _stop(self, cause: str) -> RetryLater:
        """The model can do nothing about a broken setup, so a person is told."""
        ending = Ending(reason="tool_unavailable", detail=f"The sandbox's setup failed. {cause}")
        log.warning("Run %s: %s", self._run.id, ending.detail)
        async with runs.locked(self._services.db, self._run.id) as tx:
            # Its output is in the ending, which a parent reads.
            await origins.add(tx, "untrusted", Source("the sandbox's setup"), [cause])
            await stop_run(tx, ending)
        return RetryLater("The sandbox's setup failed, so the run stops.", 0.1)
