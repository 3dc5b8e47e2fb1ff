"""Which turn of a script answers a request."""

import asyncio
import inspect
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Executor

from stead.testing.errors import Refused
from stead.testing.request import Request
from stead.testing.turns import Fault, Reply

Responder = Callable[[Request], Reply | Fault | str | Awaitable[Reply | Fault | str]]
Turns = Sequence[Reply | Fault | str | Responder] | Responder

_DISCARDED = {"max_tokens", "refusal", "schema_enforcement_failed", "model_context_window_exceeded"}


class Script:
    def __init__(self, turns: Turns, match: str) -> None:
        if isinstance(turns, str | Reply | Fault):
            raise TypeError(f"A script is a list or a function. Write script([{turns!r}]).")
        self.match = match
        self._function: Responder | None = None
        self._replies: list[Reply | Responder] = []
        self._failures: dict[int, list[Reply | Fault]] = {}
        """Faults and discarded replies, by the position of the reply that they come before."""
        self._served: Counter[tuple[str, int, int]] = Counter()
        if callable(turns):
            self._function = turns
            return
        for turn in turns:
            item = Reply(turn) if isinstance(turn, str) else turn
            if isinstance(item, Fault) or (isinstance(item, Reply) and _is_discarded(item)):
                self._failures.setdefault(len(self._replies), []).append(item)
            elif isinstance(item, Reply) or callable(item):
                self._replies.append(item)
            else:
                raise TypeError(f"A turn is a Reply, a Fault, a str or a function, not {item!r}.")

    async def answer(self, request: Request, threads: Executor) -> Reply | Fault:
        if self._function:
            return await _run_responder(self._function, request, threads)
        position = request.turn
        for index, failure in enumerate(self._failures.get(position, ())):
            key = (request.goal, position, index)
            if self._served[key] < failure.times:
                self._served[key] += 1
                return failure
        if position >= len(self._replies):
            raise Refused(
                f"FakeModel: the request is past the end of the script for {request.goal[:200]!r}. "
                f"It needs reply {position + 1}, and the script has {len(self._replies)}."
            )
        reply = self._replies[position]
        if isinstance(reply, Reply):
            return reply
        return await _run_responder(reply, request, threads)

    def upcoming(self, request: Request) -> Reply | None:
        """The reply that a broken stream starts with. A function isn't asked, since it may count its calls."""
        if request.turn < len(self._replies):
            reply = self._replies[request.turn]
            if isinstance(reply, Reply):
                return reply
        return None


def _is_discarded(reply: Reply) -> bool:
    """Whether a client has to leave this reply out of the conversation."""
    empty = not reply.parts and reply.thinking is None and not reply.redacted_thinking
    return empty or reply.stop_reason in _DISCARDED


async def _run_responder(function: Responder, request: Request, threads: Executor) -> Reply | Fault:
    try:
        # In a thread, so that a function which blocks holds up only its own request.
        answer = await asyncio.get_running_loop().run_in_executor(threads, _call, function, request)
        if inspect.isawaitable(answer):
            answer = await answer
    except Exception as error:
        # A 500 would be retried, and the test would hang instead of showing its mistake.
        raise Refused(f"FakeModel: the script raised {error!r}") from error
    if isinstance(answer, str):
        return Reply(answer)
    if not isinstance(answer, Reply | Fault):
        raise Refused(f"FakeModel: the script returned {answer!r}. Return a Reply, a Fault or a str.")
    return answer


def _call(function: Responder, request: Request) -> object:
    try:
        return function(request)
    except StopIteration as error:
        # A future cannot carry StopIteration: whoever awaits it would wait for ever.
        raise RuntimeError("StopIteration: it has run out of replies") from error
