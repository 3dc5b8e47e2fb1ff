"""Collects the text and the reasoning of a Chat Completions stream. Servers put reasoning in five places."""

from typing import Any, Literal

from stead.core.messages import Block
from stead.model.protocol import OnDelta

_OPEN = "<think>"
_CLOSE = "</think>"
_LONGEST_LEAD = 100
_GROWING = ("text", "summary")


class StreamedWords:
    def __init__(self, on_delta: OnDelta | None) -> None:
        self._on_delta = on_delta
        self._words: dict[str, list[str]] = {"text": [], "thinking": []}
        self._places: dict[str, None] = {}
        self._details: list[list[dict[str, Any]]] = []
        self._reading: Literal["start", "tags", "text"] = "start"
        self._held = ""
        """Content that may be the start of a tag."""

    def take(self, delta: dict[str, Any]) -> None:
        fields = [name for name in ("reasoning_content", "reasoning") if delta.get(name)]
        details = delta.get("reasoning_details") or []
        self._places.update(dict.fromkeys(fields))
        if fields:  # A server that fills several places puts the same words in each.
            self._add("thinking", delta[fields[0]])
        for detail in details:
            self._take_detail(detail)
            if not self._places:
                self._add("thinking", detail.get("text") or detail.get("summary") or "")
        content = delta.get("content") or ""
        if isinstance(content, str):
            self._take_content(content)
        else:
            self._take_parts(content)

    def blocks(self, origin: str, extra_content: dict[str, Any] | None) -> list[Block]:
        self._add("thinking" if self._reading == "tags" else "text", self._held)
        self._held = ""
        fields: dict[str, Any] = {}
        if self._places:
            fields["places"] = list(self._places)
        if self._details:
            fields["reasoning_details"] = [_joined(pieces) for pieces in self._details]
        if extra_content:
            fields["extra_content"] = extra_content
        found: list[Block] = []
        if fields:
            thinking = "".join(self._words["thinking"])
            found.append(
                {
                    "type": "thinking",
                    "thinking": thinking,
                    "signature": "",
                    "native": {"origin": origin, "fields": fields},
                }
            )
        text = "".join(self._words["text"])
        if text.strip():
            found.append({"type": "text", "text": text})
        return found

    def _add(self, kind: Literal["text", "thinking"], words: str) -> None:
        if words:
            self._words[kind].append(words)
            if self._on_delta:
                self._on_delta(kind, words)

    def _take_content(self, content: str) -> None:
        """Add text. A server with no parser for its model's reasoning leaves that at the start, in tags."""
        self._held += content
        if self._reading == "start":
            opening = self._held.lstrip()
            if opening.startswith(_OPEN):
                self._reading = "tags"
                self._places["tags"] = None
                self._held = opening.removeprefix(_OPEN)
            elif _OPEN.startswith(opening) and len(self._held) < _LONGEST_LEAD:
                return
            else:
                self._reading = "text"
        if self._reading == "tags":
            thinking, closed, self._held = self._held.partition(_CLOSE)
            if not closed:
                self._add("thinking", thinking[: -len(_CLOSE)])
                self._held = thinking[-len(_CLOSE) :]
                return
            self._add("thinking", thinking)
            self._reading = "text"
        if "tags" in self._places and not self._words["text"]:
            self._held = self._held.lstrip()
        self._add("text", self._held)
        self._held = ""

    def _take_parts(self, parts: list[dict[str, Any]]) -> None:
        """Add Mistral's content, which is a list."""
        for part in parts:
            if part["type"] == "text":
                self._take_content(part["text"])
            elif part["type"] == "thinking":
                self._places["parts"] = None
                self._add("thinking", "".join(inner.get("text", "") for inner in part["thinking"]))

    def _take_detail(self, detail: dict[str, Any]) -> None:
        """Add a piece of OpenRouter's `reasoning_details`. A signature holds only for the pieces joined together."""
        if self._details and detail["type"] != "reasoning.encrypted":
            last = self._details[-1][-1]
            is_same = (last["type"], last.get("index")) == (detail["type"], detail.get("index"))
            if is_same and not (last.get("signature") and detail.get("text")):
                self._details[-1].append(detail)
                return
        self._details.append([detail])


def _joined(pieces: list[dict[str, Any]]) -> dict[str, Any]:
    whole = {name: value for piece in pieces for name, value in piece.items() if value not in (None, "")}
    for name in _GROWING:
        if any(name in piece for piece in pieces):
            whole[name] = "".join(piece.get(name) or "" for piece in pieces)
    return whole
