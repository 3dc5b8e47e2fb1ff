"""Gives a run the attachments of a submission or a message."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from stead.core.errors import Invalid
from stead.core.messages import Block
from stead.core.origins import Source
from stead.core.records import AgentCard
from stead.core.text import visible
from stead.runs.requests import Attachment
from stead.store import files, origins
from stead.store.cipher import Cipher
from stead.store.files import Amount, NewFile
from stead.store.runs import RunTx
from stead.store.table import new_id

MOST_IN_A_CONVERSATION = Amount(files=200, bytes=100_000_000)


@dataclass(frozen=True)
class Attached:
    """A request's attachments, ready for the transcript and for the store."""

    content: list[Block] = field(default_factory=list)
    files: list[tuple[NewFile, bool]] = field(default_factory=list)
    """Each with whether it was inside an email."""
    texts: list[tuple[Source, list[str]]] = field(default_factory=list)
    """What the model can read of each attachment."""


def prepare(cipher: Cipher, card: AgentCard, attachments: Sequence[Attachment]) -> Attached:
    """Raises `Invalid` for a file that the agent's model could not read. The caller chose the sizes: use a thread."""
    if not attachments:
        return Attached()
    new = []
    for attachment in attachments:
        for member in attachment.reading.family:
            if member.scanned_pages > card.max_pdf_pages:
                raise Invalid(
                    f"The file {member.file.name!r} has {member.scanned_pages:,} pages and no text, and the model of"
                    f" {card.name} takes {card.max_pdf_pages} pages. Send fewer pages, or a copy with a text layer."
                )
            new.append((NewFile.of(cipher, member.file), member is not attachment.reading))
    content = [block for attachment in attachments for block in attachment.content()]
    texts = [
        (Source(f"the attachment {visible(attachment.name)}"), [member.text for member in attachment.reading.family])
        for attachment in attachments
    ]
    return Attached(content, new, texts)


async def attach(tx: RunTx, attached: Attached, *, with_goal: bool) -> None:
    """Store the files and taint the run. The caller posts their `content`. Raises `Invalid` past the limit."""
    if not attached.texts:
        return
    held = await files.attached_so_far(tx.connection, tx.run.conversation_id)
    for file, is_inside in attached.files:
        held = held.plus(file)
        if not held.is_within(MOST_IN_A_CONVERSATION):
            raise Invalid(
                f"With the file {file.name!r}, the conversation's attachments would pass {MOST_IN_A_CONVERSATION}."
                " Start a new conversation."
            )
        await files.add(tx, new_id("file"), file, tx.run.progress.step, with_goal=with_goal and not is_inside)
    for source, texts in attached.texts:
        await origins.add(tx, "untrusted", source, texts)
