"""Stores the files in a tool's result, so that people can download them."""

import dataclasses
from typing import NamedTuple

from stead.core.text import digest
from stead.files.file import File, extension
from stead.store import files, runs
from stead.store.database import Database, retry_while_database_down
from stead.store.files import Amount, NewFile
from stead.threads import off_loop
from stead.tools.results import Rendered

MOST_IN_A_RUN = Amount(files=400, bytes=200_000_000)
_MOST_FOR_SHOWN = Amount(files=200, bytes=100_000_000)
"""Up to here, images and documents for the model are kept too. Screenshots must not crowd a report out."""


class Origin(NamedTuple):
    """The call that gave a result."""

    run_id: str
    step: int
    tool: str
    key: str | int
    """The same for every attempt at the call, and different for each call of the step."""


async def keep(db: Database, result: Rendered, origin: Origin) -> Rendered:
    """Store a result's files, and return it with a note on any that could not be kept.

    They replace those of an earlier attempt at the same call. Call it outside any transaction.
    """
    if not (result.files or result.shown):
        return result
    shown = [
        File(f"{origin.tool}-{origin.step}-{number}{extension(file.media_type)}", file.data, file.media_type)
        for number, file in enumerate(result.shown, start=1)
    ]
    new = await off_loop(lambda: [NewFile.of(db.cipher, file) for file in [*result.files, *shown]])
    file_ids = [f"file_{digest(*origin, number)}" for number in range(len(new))]

    async def store() -> list[str]:
        left_out = []
        async with runs.locked(db, origin.run_id) as tx:
            if tx.run.erased_at:  # A write's result can come that late.
                return []
            await files.remove(tx, file_ids)
            held = await files.returned_so_far(tx.connection, origin.run_id)
            for number, file in enumerate(new):
                is_for_people = number < len(result.files)
                if held.plus(file).is_within(MOST_IN_A_RUN if is_for_people else _MOST_FOR_SHOWN):
                    held = held.plus(file)
                    await files.add(tx, file_ids[number], file, origin.step, tool=origin.tool)
                elif is_for_people:
                    left_out.append(file.name)
        return left_out

    left_out = await retry_while_database_down(store)
    notes = [f"[The file {name} was not kept after all: a run keeps {MOST_IN_A_RUN}.]" for name in left_out]
    return dataclasses.replace(result, text="\n".join([result.text, *notes]), files=[], shown=[])
