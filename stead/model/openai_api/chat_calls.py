"""Puts together the calls of a Chat Completions stream, whose servers number and name the pieces in many ways."""

from dataclasses import dataclass, field
from typing import Any

from stead.model.wire import calls


@dataclass
class StreamedCall:
    index: int
    id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    extra_content: dict[str, Any] | None = None
    """Holds Gemini's thought signature."""
    follows: "StreamedCall | None" = None
    """The call that had this one's index before it."""

    @property
    def arguments(self) -> str:
        return "".join(self.pieces)

    @property
    def is_echo(self) -> bool:
        """Whether it only repeats the call before it, as some servers do in their last piece."""
        earlier = self.follows
        if earlier is None or self.name != earlier.name or self.id not in ("", earlier.id):
            return False
        return not self.pieces or (bool(self.id) and self.arguments == earlier.arguments)


class StreamedCalls:
    def __init__(self) -> None:
        self._calls: list[StreamedCall] = []
        self._by_index: dict[int, StreamedCall] = {}
        self._by_id: dict[tuple[int, str], StreamedCall] = {}

    def __bool__(self) -> bool:
        return bool(self._calls)

    def take(self, piece: dict[str, Any]) -> None:
        function = piece.get("function") or {}
        index = piece.get("index") or 0
        call_id = str(piece.get("id") or "")
        name = function.get("name") or ""
        arguments = calls.arguments_text(function.get("arguments"))
        call = self._by_id.get((index, call_id)) or self._by_index.get(index)
        if call is None or _starts_another(call, piece.get("id"), name, arguments):
            if call is not None and index < self._calls[-1].index and call_id != call.id:
                raise ValueError("the calls began again")
            call = StreamedCall(index, follows=self._by_index.get(index))
            self._calls.append(call)
            self._by_index[index] = call
        if call_id:
            call.id = call.id or call_id
            self._by_id[index, call_id] = call
        if name != call.name:
            call.name += name
        if arguments:
            call.pieces.append(arguments)
        call.extra_content = piece.get("extra_content") or call.extra_content

    def finish(self) -> list[StreamedCall]:
        """The calls. Raises `ValueError` if another took the place of one that was unfinished."""
        for call in self._calls:
            if call.follows and call.follows.pieces and not calls.is_whole(call.follows.arguments):
                raise ValueError("a call was left unfinished, and the reply went on")
        return [call for call in self._calls if (call.name or call.pieces) and not call.is_echo]


def _starts_another(call: StreamedCall, call_id: object, name: str, arguments: str) -> bool:
    if not name or not call.name:
        return False
    if call_id and call.id and str(call_id) != call.id:
        return True
    if name != call.name:  # Otherwise it is the rest of a name that comes in pieces.
        return bool(call.pieces) or call_id is not None
    if not call.pieces:
        return False
    # The same name again, under the same id or none: either a second call, or a server that repeats itself.
    may_open = not arguments or arguments.lstrip().startswith("{")
    return may_open and call.pieces[-1].rstrip().endswith("}") and calls.is_whole(call.arguments)
