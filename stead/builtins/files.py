"""The sandbox's file tools. They run on the host, so every path goes through `tree`."""

import itertools
import posixpath
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated

from pydantic import Field

from stead.builtins.base import masked, window
from stead.core.errors import ToolError
from stead.core.text import clip, visible
from stead.files import kinds, reading
from stead.files.file import MAX_BYTES, File, UnreadableFile, is_media
from stead.sandbox import tree
from stead.sandbox.isolation import MB, WORKSPACE
from stead.tools.context import Context
from stead.tools.results import Document

ATTACHMENTS = "attachments"
"""The folder of the workspace that holds the conversation's attachments."""

_TEXT_MB = 10
_MAX_LISTED = 1000


def workspace_of(ctx: Context) -> Path:
    if ctx.workspace is None:
        raise ToolError("This run has no workspace.")
    return ctx.workspace


def part_of(file: File, start: int, characters: int, mask: Callable[[str], str]) -> str | Document:
    """A window on a file's text, or the file itself if it is an image or a scan. Raises `ToolError`."""
    try:
        text = reading.text_of(file)
        if not text and is_media(kinds.kind_of(file)):
            return Document(file.data)
    except UnreadableFile as error:
        raise ToolError(f"{_shown(file.name)} cannot be read: {error}.") from error
    return window(mask(text), start, characters) or "[The file has no text.]"


def to_return(ctx: Context, path: str) -> File | str:
    """A file of the workspace for people to download, or else why it cannot be."""
    try:
        with _workspace_path(path) as parts, tree.open_file(workspace_of(ctx), parts) as file:
            data = file.read(MAX_BYTES + 1)
    except ToolError as error:
        return f"[Not returned: {error}]"
    if len(data) > MAX_BYTES:
        return f"[Not returned: {_shown(path)} has more than {MAX_BYTES:,} bytes.]"
    return File(parts[-1], data)


class Files:
    def __init__(self, characters: int, file_mb: int) -> None:
        self._characters = characters
        self._file_mb = file_mb

    def read_file(self, ctx: Context, path: str, start: Annotated[int, Field(ge=0)] = 0) -> str | Document:
        """Read a file in the workspace: a text, a PDF, an image, an Excel workbook or a Word document.

        Args:
            path: From the top of the workspace.
            start: The character to start at.
        """
        content = _read(ctx, path)
        with _workspace_path(path) as parts:
            is_attachment = parts[0] == ATTACHMENTS
        if is_attachment or kinds.is_packed(content):
            return part_of(File(path, content), start, self._characters, partial(masked, ctx))
        if b"\0" in content:  # Any other text is given as it is, since it may be about to be edited.
            raise ToolError(f"{_shown(path)} is not text. Look at it with the shell or with Python.")
        return window(masked(ctx, content.decode(errors="replace")), start, self._characters) or "[The file is empty.]"

    def list_files(self, ctx: Context, path: str = ".", depth: Annotated[int, Field(ge=1, le=20)] = 2) -> str:
        """List a folder of the workspace, down to `depth` levels, with each file's size in bytes."""
        with _workspace_path(path) as parts:
            nodes = tree.walk(workspace_of(ctx), parts, depth=depth)
            lines = [_listing_line(node) for node in itertools.islice(nodes, _MAX_LISTED + 1)]
        listing = "\n".join(lines[:_MAX_LISTED])
        if len(lines) > _MAX_LISTED or len(listing) > self._characters:
            return f"{listing[: self._characters]}\n[There is more. List one folder, or with less depth.]"
        return listing or "[The folder is empty.]"

    def write_file(self, ctx: Context, path: str, content: str) -> str:
        """Create or replace a text file in the workspace, with any folders that it needs."""
        self._write(ctx, path, content.encode())
        return f"Wrote {_shown(path)}."

    def edit_file(self, ctx: Context, path: str, old: Annotated[str, Field(min_length=1)], new: str) -> str:
        """Replace one piece of a text file in the workspace.

        Args:
            path: From the top of the workspace.
            old: The exact text to replace. It must occur once.
            new: What takes its place.
        """
        content = _read(ctx, path)
        before = old.encode()
        after = new.encode()
        if b"\r\n" in content and before not in content:  # Models write plain newlines.
            before = _with_crlf(before)
            after = _with_crlf(after)
        first = content.find(before)
        if first < 0:
            raise ToolError(f"`old` is not in {_shown(path)}. Read the file, and copy the text exactly.")
        if content.find(before, first + 1) >= 0:
            raise ToolError(f"`old` is in {_shown(path)} more than once. Include more of the text around it.")
        self._write(ctx, path, content.replace(before, after))
        return f"Edited {_shown(path)}."

    def _write(self, ctx: Context, path: str, content: bytes) -> None:
        if len(content) > self._file_mb * MB:
            raise ToolError(f"A file may hold at most {self._file_mb} MB.")
        with _workspace_path(path) as parts, tree.open_file(workspace_of(ctx), parts, write=True) as file:
            file.write(content)


def _read(ctx: Context, path: str) -> bytes:
    with _workspace_path(path) as parts, tree.open_file(workspace_of(ctx), parts) as file:
        content = file.read(_TEXT_MB * MB + 1)
    if len(content) > _TEXT_MB * MB:
        raise ToolError(f"{_shown(path)} is larger than {_TEXT_MB} MB. Use the shell or Python for it.")
    return content


@contextmanager
def _workspace_path(path: str) -> Iterator[list[str]]:
    """Yield the names along a path inside the workspace, and turn the block's `OSError` into a `ToolError`."""
    full = posixpath.normpath(posixpath.join(WORKSPACE, path))
    if full != WORKSPACE and not full.startswith(f"{WORKSPACE}/"):
        raise ToolError(f"{_shown(path)} is outside {WORKSPACE}. Only the shell and Python can read elsewhere.")
    try:
        yield full.split("/")[2:]
    except OSError as error:
        raise ToolError(f"{_shown(path)}: {error.strerror}.") from error


def _listing_line(node: tree.Node) -> str:
    mode = node.status.st_mode
    path = visible(node.path)
    if stat.S_ISDIR(mode):
        return f"{path}/"
    if stat.S_ISLNK(mode):
        return f"{path} (link)"
    return f"{path} {node.status.st_size}"


def _with_crlf(text: bytes) -> bytes:
    return text.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")


def _shown(path: str) -> str:
    return clip(visible(path), 200)
