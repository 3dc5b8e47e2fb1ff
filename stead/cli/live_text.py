"""The model's text while it is written. It is wiped when the stored reply, or a retry, takes its place."""

from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console, ConsoleOptions, RenderResult
from rich.live import Live
from rich.text import Text

from stead.cli import output

_KEPT_CHARACTERS = 8000


class LiveText:
    """Shows the model's text as it arrives, if standard output is a terminal."""

    def __init__(self) -> None:
        self._console = output.console()
        self._text = Text()
        self._thinking = False
        self._live: Live | None = None

    def add(self, text: str, *, thinking: bool) -> None:
        if not self._console.is_interactive:
            return
        if self._text and thinking != self._thinking:
            self._text.append("\n")
        self._thinking = thinking
        self._text.append(output.plain(text, "dim" if thinking else "italic"))
        if len(self._text) > 2 * _KEPT_CHARACTERS:
            self._text = self._text[-_KEPT_CHARACTERS:]
        self._show()

    def close(self) -> None:
        self._hide()
        self._text = Text()

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """Hide the text during the block, so that it can print lines that stay."""
        self._hide()
        yield
        self._show()

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        # Only the end, because a line that has scrolled off the screen cannot be wiped.
        yield from self._text.wrap(console, options.max_width)[-max(1, console.height - 2) :]

    def _show(self) -> None:
        if self._text and self._live is None:
            self._live = Live(self, console=self._console, transient=True, refresh_per_second=15)
            self._live.start(refresh=True)

    def _hide(self) -> None:
        if self._live is not None:
            self._live.stop()
            self._live = None
