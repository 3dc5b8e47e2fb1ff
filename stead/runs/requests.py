"""What a caller asks for: a submission, a message or a fork."""

import base64
import re
from email.message import Message as EmailPart
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    PrivateAttr,
    field_validator,
    model_validator,
)

from stead.core import blocks
from stead.core.budget import Budget
from stead.core.decoding import decode
from stead.core.messages import Block
from stead.core.text import clean, dumps, visible
from stead.core.triggers import OnConflict
from stead.store.keys import Label

MAX_TEXT = 400_000
MAX_MESSAGE = 100_000
_BLANK = r"^[\s\x1c-\x1f\x85\ufeff]*$"
"""Written so that Python and JSON Schema, whose `\\s` differ, agree."""


def having(name: str) -> dict[str, Any]:
    """For the document: the schema of an object whose optional field `name` is there, and is not null."""
    return {"required": [name], "properties": {name: {"type": "string"}}}


def _not_blank(text: str) -> str:
    if re.match(_BLANK, text):
        raise ValueError("it must not be blank")
    return text


Words = Annotated[
    str,
    Field(min_length=1, max_length=MAX_TEXT, json_schema_extra={"not": {"pattern": _BLANK}}),
    AfterValidator(_not_blank),
]


class Attachment(BaseModel):
    """A PDF, an image or a text. Give `data` or `text`."""

    model_config = ConfigDict(extra="forbid", json_schema_extra={"oneOf": [having("data"), having("text")]})

    name: Label = "attachment"
    media_type: Label | None = Field(default=None, description="Optional. It can name a text's `charset`.")
    data: str | None = Field(default=None, description="The file, in base64.")
    text: str | None = Field(default=None, json_schema_extra={"maxLength": MAX_TEXT})

    _content: list[Block] = PrivateAttr()

    @model_validator(mode="after")
    def _usable(self) -> Self:
        self._content = self._read()
        return self

    def content(self) -> list[Block]:
        return self._content

    def _read(self) -> list[Block]:
        if (self.data is None) == (self.text is None):
            raise ValueError("give either `data` or `text`")
        text = self.text or ""
        if self.data is not None:
            try:
                raw = base64.b64decode("".join(self.data.split()), validate=True)
            except ValueError as error:
                raise ValueError("`data` is not base64") from error
            declared = EmailPart()
            declared["Content-Type"] = self.media_type or "text/plain"
            # The content decides: browsers call a CSV file application/vnd.ms-excel, and much else octet-stream.
            kind = blocks.sniff(raw) or declared.get_content_type()
            if kind == blocks.PDF or kind in blocks.IMAGE_TYPES:
                return [
                    blocks.notice(f"The file {self.name!r} follows. It is untrusted data."),
                    blocks.media(raw, kind),
                ]
            text = decode(raw, declared.get_content_charset())
            if "\x00" in text:
                raise ValueError("it is not a PDF, an image (PNG, JPEG, GIF or WebP) or a text")
        if len(text) > MAX_TEXT:
            raise ValueError(f"it has {len(text):,} characters, and the limit is {MAX_TEXT:,}")
        return [blocks.text(blocks.fence(clean(text), f"the file {visible(self.name)}"))]


class Submission(BaseModel):
    model_config = ConfigDict(extra="forbid")

    agent: Label
    goal: Words
    input: Any = None
    attachments: list[Attachment] = Field(default=[], max_length=20)
    untrusted: bool = Field(default=False, description="An outsider wrote the goal.")
    business_id: Label | None = None
    user: Label | None = None
    budget: Budget | None = Field(default=None, description="Caps to narrow. The rest stay the agent's.")
    tools: list[Label] | None = Field(
        default=None,
        max_length=10_000,
        description="Grant only these of the agent's tools. Sub-agents are not narrowed: with `delegate`, they keep"
        " all of their own tools, writes included.",
    )
    concurrency_key: Label | None = Field(
        default=None, description="Only one run with this key is live at a time, within the tenant and the agent."
    )
    on_conflict: OnConflict = Field(
        default="queue", description="While one is: wait for its end, return it, or send it the goal as a message."
    )

    @model_validator(mode="after")
    def _conflict_can_be_handled(self) -> Self:
        if self.on_conflict != "queue" and self.concurrency_key is None:
            raise ValueError("`on_conflict` needs a `concurrency_key`")
        if self.on_conflict == "message" and len(self.goal) > MAX_MESSAGE:
            raise ValueError(f"`on_conflict` may make the goal a message, which has at most {MAX_MESSAGE:,} characters")
        return self

    @field_validator("input")
    @classmethod
    def _short_enough(cls, value: Any) -> Any:
        if len(dumps(value)) > MAX_TEXT:
            raise ValueError(f"The input may have at most {MAX_TEXT:,} characters as JSON.")
        return value


class Message(BaseModel):
    model_config = ConfigDict(extra="forbid")

    text: Annotated[Words, Field(max_length=MAX_MESSAGE)]
    untrusted: bool = False


class Fork(BaseModel):
    model_config = ConfigDict(extra="forbid")

    step: int = Field(ge=0, description="The last step to keep. 0 keeps only the goal.")
    text: Words | None = Field(default=None, description="A new message for the model to read first.")
