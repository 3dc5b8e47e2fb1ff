"""Web pages as readable text."""

import asyncio
from typing import Annotated

from pydantic import Field

from stead.builtins import web
from stead.builtins.base import (
    CHARACTERS,
    SPARE_SECONDS,
    Builtin,
    Characters,
    Count,
    Overrides,
    Prefix,
    Seconds,
    ToolSpec,
    checked,
    window,
)
from stead.builtins.files import part_of
from stead.core.errors import ToolError
from stead.core.text import clip
from stead.files import kinds
from stead.files.file import EMAIL, File
from stead.files.html import readable
from stead.net import AllowList, Guard
from stead.threads import off_loop
from stead.tools.results import Document
from stead.tools.tool import Options


class Fetch(Builtin):
    """Reads pages on the hosts in `allow`."""

    @checked
    def __init__(
        self,
        *,
        allow: web.Allow,
        seconds: Seconds = 30,
        max_bytes: Count = 2_000_000,
        max_characters: Characters = CHARACTERS,
        options: Overrides = None,
        prefix: Prefix = "",
    ) -> None:
        self._guard = Guard(AllowList(allow), seconds, max_bytes)
        self._characters = max_characters
        read: Options = {
            "effect": "read",
            "outbound": True,
            "timeout": seconds + SPARE_SECONDS,
            "summary": "Fetch {url}",
        }
        note = "" if self._guard.allow.admits_any_host else f"Allowed hosts: {', '.join(allow)}."
        self._set_tools([ToolSpec(self._fetch_page, read, note)], options, prefix)

    async def _fetch_page(self, url: str, start: Annotated[int, Field(ge=0)] = 0) -> str | list[str | Document]:
        """Fetch a web page as text, with its links.

        Args:
            url: A full http:// or https:// address.
            start: The character to start at, for a long page.
        """
        response = await web.get(self._guard, url, None)
        if response.status >= 300:
            raise ToolError(f"The server answered with status {response.status}.")
        heading = f"URL: {clip(response.url, 500)}\n"
        kind = web.media_type(response)
        if kinds.is_packed(response.body) or kind == EMAIL:
            if response.cut:
                raise ToolError(f"That address holds a file of more than {self._guard.max_bytes:,} bytes.")
            file = File(clip(response.url, 200), response.body, kind)
            part = await off_loop(part_of, file, start, self._characters, str)
            return f"{heading}\n{part}" if isinstance(part, str) else [heading, part]
        text = web.text_of(response)
        if text is None:
            raise ToolError(f"That address holds {clip(kind, 60) or 'binary data'}, which cannot be read as text.")
        if "html" in kind or (not kind and text.lstrip().startswith("<")):
            text = await asyncio.to_thread(readable, text, response.url)
        if response.cut:
            text += f"\n[The page goes on, but only its first {self._guard.max_bytes:,} bytes are fetched.]"
        return f"{heading}\n{window(text, start, self._characters) or '[The page has no text.]'}"
