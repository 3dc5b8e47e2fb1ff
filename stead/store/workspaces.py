"""Workspaces: a list of files for each conversation, and each distinct content once."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

from stead.store import sealing
from stead.store.cipher import Cipher
from stead.store.database import Connection
from stead.store.table import new_id
from stead.threads import off_loop

Files = Mapping[str, tuple[int, int, bytes | None]]
"""For each path: its mode, when it was modified, and the digest of its content."""

_BATCH_BYTES = 4_000_000


@dataclass(frozen=True)
class Change:
    based_on: str | None
    version: str
    written: list[tuple[bytes, int, int, bytes | None]]
    removed: list[bytes]
    contents: list[list[tuple[bytes, bytes]]]
    """In batches, so that no statement takes long."""
    unused: list[bytes]


async def may_be_sealed(connection: Connection) -> bool:
    """False during a deploy, while a worker lives whose release cannot open a sealed workspace."""
    lives = "SELECT FROM workers_without_files JOIN workers USING (id) WHERE lease_until > now() - interval '1 minute'"
    return not await connection.fetchval(f"SELECT EXISTS ({lives})")


def change(
    based_on: str | None, before: Files, after: Files, contents: Mapping[bytes, bytes], cipher: Cipher | None
) -> Change:
    """Work out what to write and delete, to take the stored workspace from `before` to `after`."""
    batches: list[list[tuple[bytes, bytes]]] = []
    bytes_left = 0
    for digest, compressed in contents.items():
        if bytes_left <= 0:
            batches.append([])
            bytes_left = _BATCH_BYTES
        batches[-1].append((digest, sealing.encode_bytes(cipher, compressed) if cipher else compressed))
        bytes_left -= len(compressed)
    return Change(
        based_on,
        new_id("workspace"),
        [(os.fsencode(path), *file) for path, file in after.items() if before.get(path) != file],
        [os.fsencode(path) for path in before.keys() - after.keys()],
        batches,
        list(digests(before) - digests(after)),
    )


def digests(files: Files) -> set[bytes]:
    return {digest for _, _, digest in files.values() if digest}


async def version(connection: Connection, conversation_id: str) -> str | None:
    select = "SELECT version FROM workspaces WHERE conversation_id = $1"
    found: str | None = await connection.fetchval(select, conversation_id)
    return found


async def load(connection: Connection, cipher: Cipher, conversation_id: str) -> tuple[Files, dict[bytes, bytes]]:
    """Read a workspace's files and contents. They belong together only if `version` is the same before and after."""
    select = "SELECT path, mode, modified_ns, digest FROM workspace_files WHERE conversation_id = $1"
    files = {os.fsdecode(row[0]): (row[1], row[2], row[3]) for row in await connection.fetch(select, conversation_id)}
    select = "SELECT digest, compressed FROM workspace_contents WHERE conversation_id = $1"
    rows = await connection.fetch(select, conversation_id, timeout=600)
    return files, await off_loop(lambda: {row[0]: sealing.decode_bytes(cipher, row[1]) for row in rows})


async def save(connection: Connection, conversation_id: str, change: Change) -> bool:
    """Write a change. Call it in a transaction.

    Returns False, with nothing written, when the workspace is no longer what the change is based on.
    """
    moved = await connection.fetchval(
        "INSERT INTO workspaces VALUES ($1, $2) ON CONFLICT (conversation_id)"
        " DO UPDATE SET version = $2 WHERE workspaces.version = $3 RETURNING true",
        *(conversation_id, change.version, change.based_on),
    )
    if not moved:
        return False
    for batch in change.contents:
        insert = "INSERT INTO workspace_contents SELECT $1, * FROM unnest($2::bytea[], $3::bytea[])"
        await connection.execute(insert, conversation_id, *zip(*batch, strict=True), timeout=600)
    if change.written:
        await connection.execute(
            "INSERT INTO workspace_files SELECT $1, * FROM unnest($2::bytea[], $3::int[], $4::bigint[], $5::bytea[])"
            " ON CONFLICT (conversation_id, path) DO UPDATE"
            " SET mode = excluded.mode, modified_ns = excluded.modified_ns, digest = excluded.digest",
            *(conversation_id, *zip(*change.written, strict=True)),
        )
    if change.removed:
        delete = "DELETE FROM workspace_files WHERE conversation_id = $1 AND path = ANY($2)"
        await connection.execute(delete, conversation_id, change.removed)
    if change.unused:
        delete = "DELETE FROM workspace_contents WHERE conversation_id = $1 AND digest = ANY($2)"
        await connection.execute(delete, conversation_id, change.unused)
    return True
