"""Answers a tool's calls, previews, checks and approval rule from a recording."""

import dataclasses
import inspect
import json
import logging
from collections.abc import Awaitable, Callable
from typing import Any, NoReturn, cast

from stead.core.errors import ToolError, TransientError
from stead.core.messages import Block
from stead.core.text import describe
from stead.evals.cases import RecordedCall
from stead.evals.eval_model import RunScript
from stead.evals.matching import without
from stead.model.prompt import instructions_in
from stead.tools.bound_tool import BoundTool
from stead.tools.context import Context
from stead.tools.results import Rendered
from stead.tools.tool import Arguments

log = logging.getLogger(__name__)

NOT_RECORDED = "The recording has no result for this call."
_RAN = (None, "check_failed", "done_but_wrong")
_FAILED = ("tool_error", "unavailable", "timeout", "exception", "outcome_unknown", "not_happened")


class _NeedsDeps(BaseException):
    """Raised when an approval rule or an `instructions` function touches `ctx.deps` or a secret.

    It is not an Exception, so that the rule's own `except` does not swallow it.
    """


def _refuse(*_: Any) -> NoReturn:
    raise _NeedsDeps


class _NoDeps:
    __getattr__ = __getitem__ = __call__ = __iter__ = __len__ = __enter__ = __aenter__ = _refuse


async def _without_deps(function: Callable[..., Any], ctx: Context, *arguments: Any) -> Any:
    """Call the user's own function. Raises `_NeedsDeps` if it reaches for `ctx.deps` or a secret."""
    absent: Any = _NoDeps()
    returned = function(dataclasses.replace(ctx, deps=absent, secrets=absent), *arguments)
    if inspect.isawaitable(returned):
        return await returned
    return returned


def replayed_instructions(function: Callable[[Context], Any]) -> Callable[[Context], Awaitable[Any]]:
    """Wrap an `instructions` function, so that it gives the recorded text where it cannot work in a replay."""

    async def instructions(ctx: Context) -> Any:
        script: RunScript = ctx.deps
        recorded = script.recording.prompt if script.recording else None
        try:
            return await _without_deps(function, ctx)
        except _NeedsDeps:
            if recorded is None:
                raise ToolError("It needs `ctx.deps`, and the recording has no instructions for this run.") from None
        except Exception as error:  # What it reads may be out of a replay's reach.
            if recorded is None:
                raise
            log.warning("The replay uses the recorded instructions, since their function failed: %s", describe(error))
        return instructions_in(recorded.system)

    return instructions


class Player:
    """Answers one tool's calls from the recording of the run that makes them."""

    def __init__(self, bound: BoundTool) -> None:
        self._name = bound.tool.name
        self._parse = bound.parse
        self._rule = bound.tool.approval

    async def serve(self, ctx: Context, arguments: Arguments) -> Rendered:
        script: RunScript = ctx.deps
        call = script.served.get(ctx.idempotency_key) or self._next_call(script, arguments, ran=True)
        if call is None:
            script.diverged = True
            raise ToolError(NOT_RECORDED)
        script.served[ctx.idempotency_key] = call
        if call.error in _RAN:
            return Rendered(call.text, _is_json(call.text), cast(list[Block], call.media), call.missing)
        if call.error == "tool_error":
            raise ToolError(call.text)
        if call.error in ("unavailable", "timeout"):
            raise TransientError(call.text)
        kind, _, message = call.text.partition(": ")
        if kind.isidentifier():
            # An exception of the recorded name, so that the model reads the same text as it did then.
            raise type(kind, (Exception,), {})(message)
        raise RuntimeError(call.text)

    async def preview(self, ctx: Context, arguments: Arguments) -> str:
        script: RunScript = ctx.deps
        call = self._next_call(script, arguments)
        if call and call.error == "tool_error" and not (call.asked or call.wrote):
            script.served[f"preview {len(script.served)}"] = call
            raise ToolError(call.text)
        return "A replay shows no preview."

    async def check(self, ctx: Context, arguments: Arguments, result: Any) -> None:
        if (call := ctx.deps.served.get(ctx.idempotency_key)) and call.error:
            raise ToolError(call.text)

    async def as_recorded(self, ctx: Context, arguments: Arguments) -> Any:
        call = self._next_call(ctx.deps, arguments)
        return "always" if call and call.asked else "never"

    async def rule(self, ctx: Context, arguments: Arguments) -> Any:
        """Apply the user's own approval rule. If it reaches for `ctx.deps` or a secret, rule as the recording did."""
        assert callable(self._rule)
        try:
            return await _without_deps(self._rule, ctx, arguments)
        except _NeedsDeps:
            return await self.as_recorded(ctx, arguments)

    def _next_call(self, script: RunScript, arguments: Arguments, *, ran: bool = False) -> RecordedCall | None:
        """The first recorded call with these arguments that has not been used yet."""
        if script.recording is None:
            return None
        used = {id(call) for call in script.served.values()}
        ignored = script.trial_state.case.ignore_arguments
        for call in script.recording.calls:
            if call.tool != self._name or id(call) in used:
                continue
            if ran and call.error not in _RAN + _FAILED:
                continue
            given = call.arguments
            if ran and call.edited is not None:
                given = call.edited
            try:
                recorded = self._parse(given)
            except ToolError:
                continue
            if without(recorded, ignored) == without(arguments, ignored):
                return call
        return None


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True
