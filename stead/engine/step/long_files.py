"""Puts the start of a file's text, and a handle to the rest, in place of a file that the run cannot take whole.

That is decided once, as the file enters the transcript, since only then are the model and the budget left both known.
"""

import base64
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from stead.core import blocks, events
from stead.core.budget import RemainingBudget, need
from stead.core.messages import Block, Message
from stead.core.text import digest
from stead.engine import handles
from stead.engine.services import Services
from stead.engine.step import request_planning
from stead.engine.tool_results import INLINE_CHARACTERS, PREVIEW_CHARACTERS
from stead.files import pdf, showing
from stead.files.deadline import Deadline
from stead.model import size
from stead.model.prompt import Prompt
from stead.model.size import Size
from stead.store.runs import RunTx
from stead.threads import off_loop

PdfTexts = Mapping[str, str]
"""The text of PDFs, by their base64."""

_LONGEST_TEXT = 400_000
_SECONDS_FOR_A_PDF = 60
_ROOM_FOR_A_REPLY = 1024
_BUDGET = "the run's budget does not allow it whole"


class TextNeeded(Exception):
    """A PDF's text is too slow to extract under the run's lock. The step starts over once it is known."""

    def __init__(self, encoded: str) -> None:
        super().__init__()
        self.encoded = encoded

    def extract(self) -> str:
        return pdf.text_of(base64.b64decode(self.encoded), Deadline(_SECONDS_FOR_A_PDF)).text


@dataclass(frozen=True)
class _LongFile:
    block: Block
    name: str | None
    """None for one in a tool's result."""

    @property
    def label(self) -> str:
        return "a PDF" if self.name is None else f"the file {self.name}"


@dataclass(frozen=True)
class _Room:
    """What the run can take beside its transcript so far."""

    prompt: Prompt
    earlier: list[Message]
    used: Size
    remaining: RemainingBudget

    def why_not(self, new: list[Block], file: _LongFile) -> str | None:
        """Why this file has to make way, while the new message holds all of these blocks."""
        message = [blocks.from_user(new)]
        if file.block["type"] == "document":
            if size.pages([*self.earlier, *message]) > self.prompt.max_pdf_pages:
                return f"the model takes {self.prompt.max_pdf_pages} pages of PDFs"
            if size.media_bytes(message) > request_planning.MOST_MEDIA_BYTES:
                return "the files are too large together"
        elif len(blocks.unfenced(blocks.said([file.block]))) > _LONGEST_TEXT:
            return f"it has more than {_LONGEST_TEXT:,} characters"
        own = size.of_messages(message)
        if self._is_too_long(own):
            return "it is too long for the model's context"
        reserved = need(self.prompt.tariff, self.used.most + own.most, _ROOM_FOR_A_REPLY, hold_back=True)
        return _BUDGET if self.remaining.lacks(reserved) else None

    def _is_too_long(self, own: Size) -> bool:
        """Whether the model would refuse the prompt, or a compaction would follow and leave the files out."""
        whole = self.used + own
        context = self.prompt.context_tokens
        if not self.earlier and self.prompt.context_window:
            return request_planning.overflows_window(self.prompt, whole)
        return whole.likely >= context * 0.9 and own.likely > context // 2


def has_any(content: list[Block]) -> bool:
    return any(_long_files(content))


async def fitted(
    services: Services, tx: RunTx, earlier: list[Message], new: list[Block], texts: PdfTexts
) -> list[Block]:
    """The blocks of the run's next message, with its largest files replaced until it fits. Raises `TextNeeded`."""
    prompt = await services.prompt(tx.connection, tx.run)
    used = await off_loop(request_planning.prompt_size, tx.run, prompt, earlier)
    room = _Room(prompt, earlier, used, await request_planning.remaining(tx))
    for file in await off_loop(_largest_first, list(_long_files(new))):
        why = await off_loop(room.why_not, new, file)
        if why is None:
            continue
        text = await off_loop(_text_of, file, texts)
        if not text and why == _BUDGET and file.name is not None:
            continue  # An attached scan is the work itself. The run asks for more, or ends and says what it needed.
        new = _replaced(new, file.block, await _stand_in(services, tx, file, text, why))
    return new


def _long_files(content: list[Block]) -> Iterator[_LongFile]:
    announced = None
    for block in content:
        if block["type"] == "tool_result":
            yield from (_LongFile(part, None) for part in block["content"] if part["type"] == "document")
        elif block["type"] == "document":
            yield _LongFile(block, announced or "attachment")
        elif block["type"] == "text" and len(block["text"]) > INLINE_CHARACTERS:
            if name := showing.name_of_text(block):
                yield _LongFile(block, name)
        else:
            announced = showing.name_of_next(block)


def _largest_first(files: list[_LongFile]) -> list[_LongFile]:
    return sorted(files, key=lambda file: -size.of_messages([blocks.from_user([file.block])]).most)


def _text_of(file: _LongFile, texts: PdfTexts) -> str:
    if file.block["type"] != "document":
        return blocks.unfenced(blocks.said([file.block]))
    encoded = file.block["source"]["data"]
    if encoded not in texts:
        raise TextNeeded(encoded)
    return texts[encoded]


async def _stand_in(services: Services, tx: RunTx, file: _LongFile, text: str, why: str) -> list[Block]:
    step = tx.run.progress.step + 1
    if not text:
        tx.emit(events.FileAbridged(step=step, file=file.label, why=why, shown="nothing"))
        return [blocks.notice(f"A PDF was left out here: {why}, and it has no text. Say that you could not read it.")]
    tx.emit(events.FileAbridged(step=step, file=file.label, why=why, shown="text"))
    note = f"The file is not shown as it is: {why}."
    if file.block["type"] == "document":
        note += " That is its text, without its pictures."
    if len(text) > INLINE_CHARACTERS:
        handle = f"res_{(await off_loop(digest, text))[:12]}"
        reading = await handles.save(services, tx, handle, _source(tx, file), text)
        note += f" That is the first {PREVIEW_CHARACTERS:,} of {len(text):,} characters. {reading}"
        text = text[:PREVIEW_CHARACTERS]
    return [blocks.text(blocks.fence(text, file.label)), blocks.notice(note)]


def _source(tx: RunTx, file: _LongFile) -> str | None:
    """An untrusted file has tainted the run already, so the PDF in an untainted run is a trusted tool's."""
    return file.label if tx.run.taint else None


def _replaced(content: list[Block], old: Block, new: list[Block]) -> list[Block]:
    result: list[Block] = []
    for block in content:
        if block is old:
            result += new
        elif block["type"] == "tool_result":
            result.append({**block, "content": _replaced(block["content"], old, new)})
        else:
            result.append(block)
    return result
