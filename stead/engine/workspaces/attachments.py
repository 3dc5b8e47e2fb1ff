"""Writes a conversation's attachments into its workspace."""

from collections.abc import Mapping
from pathlib import Path

from stead.builtins.files import ATTACHMENTS
from stead.files.file import distinct_names
from stead.sandbox import tree
from stead.store import files
from stead.store.database import Database


async def missing(db: Database, conversation_id: str) -> dict[str, tuple[str, bytes]]:
    """By id, the attachments that the workspace has never had, each with its name there and its bytes."""
    async with db.connection() as connection:
        new = await files.not_in_workspace(connection, conversation_id)
        if not new:
            return {}
        every = await files.attachments(connection, conversation_id)
    names = dict(zip((file.id for file in every), distinct_names(file.name for file in every), strict=True))
    return {file.id: (names[file.id], (await files.load(db, file)).data) for file in new}


def write(workspace: Path, attachments: Mapping[str, tuple[str, bytes]]) -> None:
    """Raises `OSError`, also where the agent has put a link or a file in the folder's place."""
    for name, data in attachments.values():
        with tree.open_file(workspace, [ATTACHMENTS, name], write=True) as file:
            file.write(data)
