"""A run's files."""

from urllib.parse import quote

from fastapi import APIRouter, Response

from stead.api.backend import Back, Backend, Cursor, Limit, Page, Who
from stead.api.listing import During, TenantFilter, page_of_list
from stead.api.routing import Route
from stead.core.records import RunFile
from stead.files.file import BINARY, DOCX, XLSX, is_media
from stead.store import files, runs

router = APIRouter(prefix="/v1/runs", tags=["files"], route_class=Route)

# No page may run or apply a download, even by naming it as its script or its style.
_INERT_TYPES = (XLSX, DOCX, "text/plain", "text/csv", "application/json", "application/zip", "message/rfc822")
_BYTES = {"description": "The file.", "content": {"*/*": {"schema": {"type": "string", "format": "binary"}}}}


@router.get("/{run_id}/files")
async def list_files(
    run_id: str, back: Back, who: Who, tenant: TenantFilter, during: During, cursor: Cursor = None, limit: Limit = 1000
) -> Page[RunFile]:
    """The files of the run's whole conversation and of its sub-agents, oldest first."""
    who.require("submit", "review")
    listed = await _in_reach(back, run_id, tenant)
    return page_of_list([file for file in listed if file.created_at in during], cursor, limit)


@router.get("/{run_id}/files/{file_id}", response_class=Response, responses={200: _BYTES})
async def download_file(run_id: str, file_id: str, back: Back, who: Who) -> Response:
    """A file's exact bytes, always as an attachment."""
    who.require("submit", "review")
    listed = next((file for file in await _in_reach(back, run_id, who.scope) if file.id == file_id), None)
    if listed is None:
        raise files.no_such_file(file_id)
    file = await files.load(back.db, listed)
    is_inert = is_media(file.media_type) or file.media_type in _INERT_TYPES
    headers = {
        "Content-Type": file.media_type if is_inert else BINARY,
        "Content-Disposition": _disposition(file.name),
        "Content-Security-Policy": "sandbox; default-src 'none'",
        "Cross-Origin-Resource-Policy": "same-origin",
    }
    return Response(file.data, headers=headers)


async def _in_reach(back: Backend, run_id: str, tenant: str | None) -> list[RunFile]:
    async with back.db.connection() as connection:
        return await files.of_conversation(connection, await runs.get(connection, run_id, tenant))


def _disposition(name: str) -> str:
    """A stored name holds no quote, backslash or control character. Old clients read only the name in ASCII."""
    in_ascii = "".join(char if char.isascii() and char not in "%;" else "_" for char in name)
    if in_ascii == name:
        return f'attachment; filename="{name}"'
    return f"attachment; filename=\"{in_ascii}\"; filename*=UTF-8''{quote(name, safe='')}"
