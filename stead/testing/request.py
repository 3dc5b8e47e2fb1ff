"""A request as scripts and assertions see it."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from stead.core.calls import ANSWER_FOLLOWS, ANSWER_HEADING
from stead.core.tool_names import ASK_USER
from stead.testing.errors import Json
from stead.testing.openai.conversation import from_chat, from_responses

Api = Literal["messages", "responses", "chat"]


def blocks_of(content: str | list[Json] | None) -> list[Json]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return content or []


def _text_of(content: str | list[Json] | None) -> str:
    return "\n".join(block["text"] for block in blocks_of(content) if block["type"] == "text")


def _answers_in(text: str) -> list[str]:
    """The user's answers to `ask_user`, which are sent after the results, each under a notice."""
    notices = (notice.partition("\n") for notice in re.split(r"(?m)^(?=\[Stead\] )", text))
    return [words.strip() for heading, _, words in notices if ANSWER_HEADING.fullmatch(heading)]


@dataclass(frozen=True)
class Result:
    """A tool result, with the name of the tool whose call it answers."""

    id: str
    tool: str
    text: str
    is_error: bool
    content: str | list[Json]


@dataclass(eq=False)
class Request:
    """One request for a reply. `status` is None until the answer starts; header names are in lower case.

    `body` is as it came. `usage` and the properties have the shapes of the Messages API, whatever the `api`.
    """

    body: Json = field(repr=False)
    raw: bytes = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    at: float
    status: int | None = None
    usage: Json = field(default_factory=dict)
    disconnected: bool = False
    api: Api = "messages"

    @cached_property
    def _conversation(self) -> Json:
        if self.api == "responses":
            return from_responses(self.body)
        if self.api == "chat":
            return from_chat(self.body)
        return self.body

    @property
    def messages(self) -> list[Json]:
        return self._conversation.get("messages") or []

    @property
    def system(self) -> str:
        return _text_of(self._conversation.get("system"))

    @property
    def tools(self) -> list[str]:
        """The names of the tools on offer."""
        return [tool["name"] for tool in self._conversation.get("tools") or [] if "name" in tool]

    @property
    def goal(self) -> str:
        """The text of the first user message."""
        return next((_text_of(message["content"]) for message in self.messages if message["role"] == "user"), "")

    @property
    def turn(self) -> int:
        """The number of assistant messages."""
        return sum(message["role"] == "assistant" for message in self.messages)

    @property
    def text(self) -> str:
        """The user's text since the last assistant message, outside tool results."""
        return _text_of(self._trailing())

    @property
    def results(self) -> list[Result]:
        """The tool results since the last assistant message."""
        answers = iter(_answers_in(self.text))
        results = []
        for block in self._trailing():
            if block["type"] != "tool_result":
                continue
            tool = self._tool_called(block["tool_use_id"])
            text = _text_of(block.get("content"))
            if (tool, text) == (ASK_USER, ANSWER_FOLLOWS):
                text = next(answers, text)
            is_error = bool(block.get("is_error")) or block.get("status") == "failed"
            results.append(Result(block["tool_use_id"], tool, text, is_error, block.get("content", [])))
        return results

    def _trailing(self) -> list[Json]:
        blocks: list[Json] = []
        for message in reversed(self.messages):
            if message["role"] == "assistant":
                break
            if message["role"] == "user":
                blocks[:0] = blocks_of(message["content"])
        return blocks

    def _tool_called(self, call_id: str) -> str:
        blocks = (block for message in reversed(self.messages) for block in blocks_of(message["content"]))
        return next((block["name"] for block in blocks if block["type"] == "tool_use" and block["id"] == call_id), "")
