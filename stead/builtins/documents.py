"""Search over a folder of documents."""

import os
import re
import sqlite3
import stat
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from stead.builtins.base import CHARACTERS, Builtin, Characters, Overrides, Prefix, ToolSpec, checked, window
from stead.core.errors import ToolError
from stead.core.text import clean, clip, visible
from stead.files import html, kinds, reading
from stead.files.file import EMAIL, MAX_BYTES, File, UnreadableFile, type_by_name
from stead.sandbox import tree

_INCLUDE = ["*.md", "*.markdown", "*.mdx", "*.txt", "*.rst", "*.adoc", "*.html", "*.htm", "*.csv"]
_MAX_BYTES = 10_000_000
_PASSAGE = 1200
# These scripts put no spaces between words, so each character is indexed as one.
_UNSPACED = re.compile("[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")
# In a small folder these can be rare enough to outrank the words that matter.
_STOP_WORDS = re.compile("a|an|and|are|can|do|does|for|how|i|in|is|it|my|of|on|or|the|to|what|when|with", re.IGNORECASE)
_SCHEMA = """
CREATE VIRTUAL TABLE passages USING fts5(
    name, words, path UNINDEXED, start UNINDEXED, text UNINDEXED, tokenize = 'porter unicode61 remove_diacritics 2'
)"""


class Documents(Builtin):
    """Keyword search, ranked by BM25, over the files in `folder`. Changes show in the next search."""

    @checked
    def __init__(
        self,
        *,
        folder: Path,
        include: Annotated[list[str], Field(min_length=1)] = _INCLUDE,
        about: str = "",
        results: Annotated[int, Field(ge=1, le=50)] = 8,
        max_characters: Characters = CHARACTERS,
        options: Overrides = None,
        prefix: Prefix = "",
    ) -> None:
        self._folder = Path(os.path.expanduser(folder)).absolute()
        if not os.path.isdir(self._folder):
            raise self._definition_error(f"`folder` names {self._folder}, which is not a folder")
        self._include = [pattern.lower().removeprefix("**/") for pattern in include]
        self._results = results
        self._characters = max_characters
        self._lock = threading.Lock()
        self._index: sqlite3.Connection | None = None
        self._indexed: dict[str, tuple[tuple[int, ...], range]] = {}
        """For each file: its stamp, and its rows."""
        self._next_row = 0
        declared = [
            ToolSpec(self._search_documents, {"effect": "read"}, about),
            ToolSpec(self._read_document, {"effect": "read"}),
        ]
        self._set_tools(declared, options, prefix)

    def _search_documents(self, query: Annotated[str, Field(max_length=1000)]) -> list[dict[str, Any]]:
        """Search the documents by keywords. Gives the best passages, each with its path and where it starts."""
        terms = [f'"{_spaced(word)}"' for word in dict.fromkeys(_search_terms(query))]
        if not terms:
            raise ToolError("The query has no words in it.")
        select = "SELECT path, start, text FROM passages WHERE passages MATCH ? ORDER BY rank, rowid LIMIT ?"
        with self._lock:
            found = self._refresh_index().execute(select, (" OR ".join(terms), self._results)).fetchall()
        return [{"path": path, "start": start, "text": text.strip()} for path, start, text in found]

    def _read_document(self, path: str, start: Annotated[int, Field(ge=0)] = 0) -> str:
        """Read a document that a search found.

        Args:
            path: As the search gave it.
            start: The character to start at.
        """
        text = self._text(path) if self._includes(path) else None
        if text is None:
            raise ToolError(f"There is no document {clip(visible(path), 200)}. Use a path that a search gave.")
        return window(text, start, self._characters) or "[The document is empty.]"

    @asynccontextmanager
    async def _serving(self) -> AsyncIterator[None]:
        try:
            yield
        finally:
            if self._lock.acquire(blocking=False):
                if self._index:
                    self._index.close()
                self._index = None
                self._indexed = {}
                self._lock.release()

    def _includes(self, path: str) -> bool:
        hidden = any(part.startswith(".") for part in path.split("/"))
        return not hidden and clean(path) == path and any(fnmatchcase(path.lower(), each) for each in self._include)

    def _text(self, path: str) -> str | None:
        try:
            with tree.open_file(self._folder.resolve(), path.split("/")) as file:
                data = file.read(MAX_BYTES + 1)
            if kinds.is_packed(data) or type_by_name(path) == EMAIL:
                return reading.text_of(File(path, data))
        except (OSError, UnreadableFile):
            return None
        text = html.decode(data[:_MAX_BYTES], cut=len(data) > _MAX_BYTES)
        if "\0" in text:
            return None
        if path.lower().endswith((".html", ".htm")):
            return clean(html.readable(text))
        return clean(text.replace("\r\n", "\n"))

    def _refresh_index(self) -> sqlite3.Connection:
        """Bring the index up to date with the folder, and return it."""
        if self._index is None:
            self._index = sqlite3.connect("", check_same_thread=False, isolation_level=None)  # A temporary file.
            self._index.execute(_SCHEMA)
        try:
            stamps = {
                node.path: (node.status.st_ino, node.status.st_size, node.status.st_ctime_ns)
                for node in tree.walk(self._folder.resolve(), skip_hidden=True)
                if stat.S_ISREG(node.status.st_mode) and self._includes(node.path)
            }
        except OSError as error:
            raise ToolError(f"The folder of documents cannot be read: {error.strerror}.") from error
        for path, (stamp, rows) in list(self._indexed.items()):
            if stamps.get(path) != stamp:
                self._index.execute("DELETE FROM passages WHERE rowid >= ? AND rowid < ?", (rows.start, rows.stop))
                del self._indexed[path]
        for path in [path for path in stamps if path not in self._indexed]:
            passages = [
                (_spaced(path), _spaced(text), path, at, text) for at, text in _passages(self._text(path) or "")
            ]
            rows = range(self._next_row, self._next_row + len(passages))
            self._next_row = rows.stop
            self._index.execute("SAVEPOINT file")
            self._index.executemany(
                "INSERT INTO passages (rowid, name, words, path, start, text) VALUES (?, ?, ?, ?, ?, ?)",
                [(row, *passage) for row, passage in zip(rows, passages, strict=True)],
            )
            self._index.execute("RELEASE file")
            self._indexed[path] = (stamps[path], rows)
        return self._index


def _passages(text: str) -> Iterator[tuple[int, str]]:
    """Split a text into passages, each with its offset. They end with a paragraph, or else a line or a word."""
    start = 0
    while start < len(text):
        end = start + _PASSAGE
        if end < len(text):
            breaks = (text.rfind(gap, start + _PASSAGE // 3, end) for gap in ("\n\n", "\n", " "))
            end = next((found for found in breaks if found > 0), end)
        yield start, text[start:end]
        start = end


def _search_terms(query: str) -> Iterator[str]:
    """Yield a query's search terms. A word in a script without spaces is searched by its pairs of characters."""
    words = query.replace('"', " ").split()
    meaningful = [word for word in words if not _STOP_WORDS.fullmatch(word)]
    for word in meaningful or words:
        if _UNSPACED.search(word) and len(word) > 2:
            yield from (word[n : n + 2] for n in range(len(word) - 1))
        elif any(character.isalnum() for character in word):
            yield word


def _spaced(text: str) -> str:
    return _UNSPACED.sub(r" \g<0> ", text)
