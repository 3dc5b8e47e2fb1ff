"""The types of a transcript's messages. They are stored as they are, and each wire format translates from them.

They are typed dicts, so that a block which the model wrote keeps every field, in its order, that Stead does not know.
"""

from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict


class Native(TypedDict):
    """What a server of one of OpenAI's formats wants back with a block, such as encrypted reasoning."""

    origin: str
    """The format and the host. No other server is sent the fields."""
    fields: dict[str, Any]


class TextBlock(TypedDict):
    type: Literal["text"]
    text: str
    native: NotRequired[Native]


class FileSource(TypedDict):
    type: Literal["base64"]
    media_type: str
    data: str


class ImageBlock(TypedDict):
    type: Literal["image"]
    source: FileSource


class DocumentBlock(TypedDict):
    type: Literal["document"]
    source: FileSource


class ToolReferenceBlock(TypedDict):
    """In a result: loads the definition of a tool that was deferred."""

    type: Literal["tool_reference"]
    tool_name: str


class ThinkingBlock(TypedDict):
    type: Literal["thinking"]
    thinking: str
    signature: str
    native: NotRequired[Native]


class RedactedThinkingBlock(TypedDict):
    type: Literal["redacted_thinking"]
    data: str


class ToolUseBlock(TypedDict):
    type: Literal["tool_use"]
    id: str
    name: str
    input: dict[str, Any]
    native: NotRequired[Native]


class ToolResultBlock(TypedDict):
    type: Literal["tool_result"]
    tool_use_id: str
    content: list["Block"]
    is_error: NotRequired[bool]


Block = (
    TextBlock
    | ImageBlock
    | DocumentBlock
    | ToolReferenceBlock
    | ThinkingBlock
    | RedactedThinkingBlock
    | ToolUseBlock
    | ToolResultBlock
)
Speaker = Literal["user", "assistant"]


class Message(TypedDict):
    role: Speaker
    content: list[Block]


class ToolDefinition(TypedDict):
    """A tool as the model is shown it."""

    name: str
    description: str
    input_schema: dict[str, Any]
    defer_loading: NotRequired[bool]
    """The model sees it only once a result has referred to it."""
