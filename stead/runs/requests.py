"""What a caller asks for: a submission, a message, a fork or a resume."""

import base64
import re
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

from stead.core.budget import Budget
from stead.core.messages import Block
from stead.core.text import dumps
from stead.core.triggers import OnConflict
from stead.files import reading, showing
from stead.files.file import BINARY, MAX_CHARACTERS, File
from stead.files.reading import Reading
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
    """A PDF, an image, an .xlsx workbook, a .docx document, an email, a web page or a text. Give `data` or `text`."""

    model_config = ConfigDict(extra="forbid", json_schema_extra={"oneOf": [having("data"), having("text")]})

    name: Label = "attachment"
    media_type: Label | None = Field(default=None, description="Optional. It can name a text's `charset`.")
    data: str | None = Field(default=None, description="The file, in base64.")
    text: str | None = Field(default=None, json_schema_extra={"maxLength": MAX_TEXT})

    _reading: Reading = PrivateAttr()

    @model_validator(mode="after")
    def _usable(self) -> Self:
        try:
            self._reading = self._read()
        except ValueError as error:
            raise ValueError(f"the file {self.name!r} cannot be used: {error}") from error
        return self

    @property
    def reading(self) -> Reading:
        return self._reading

    def content(self) -> list[Block]:
        return showing.content(self._reading)

    def _read(self) -> Reading:
        if self.data is not None and self.text is None:
            try:
                data = base64.b64decode("".join(self.data.split()), validate=True)
            except ValueError as error:
                raise ValueError("`data` is not base64") from error
            return reading.read(File(self.name, data, self.media_type or BINARY))
        if self.data is not None or self.text is None:
            raise ValueError("give either `data` or `text`")
        if len(self.text) > MAX_TEXT:
            raise ValueError(f"it has {len(self.text):,} characters, and the limit for `text` is {MAX_TEXT:,}")
        return reading.read_text(self.name, self.text, self.media_type)


def _within_limit(attachments: list[Attachment]) -> list[Attachment]:
    characters = 0
    for attachment in attachments:
        characters += sum(len(member.text) for member in attachment.reading.family)
        if characters > MAX_CHARACTERS:
            raise ValueError(f"with {attachment.name!r}, the files hold more than {MAX_CHARACTERS:,} characters")
    return attachments


Attachments = Annotated[list[Attachment], Field(max_length=20, fail_fast=True), AfterValidator(_within_limit)]


class Submission(BaseModel):
    model_config = ConfigDict(extra="forbid")

    agent: Label
    goal: Words
    input: Any = None
    attachments: Attachments = []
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


class TextMessage(BaseModel):
    model_config = ConfigDict(extra="forbid")

    text: Annotated[Words, Field(max_length=MAX_MESSAGE)]
    untrusted: bool = False


class Message(TextMessage):
    attachments: Attachments = []


class Fork(BaseModel):
    model_config = ConfigDict(extra="forbid")

    step: int = Field(ge=0, description="The last step to keep. 0 keeps only the goal.")
    text: Words | None = Field(default=None, description="A new message for the model to read first.")


class Resume(BaseModel):
    model_config = ConfigDict(extra="forbid")

    budget: Budget | None = Field(
        default=None, description="Caps to renew, up to the agent's. The rest are what was left. {} renews them all."
    )
