"""One call, from its first request to its result: through a server's questions, and for as long as its task takes."""

import asyncio
import time
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, Field

from stead.core.errors import ToolError, TransientError
from stead.core.text import clip, describe
from stead.mcp import failures, results
from stead.mcp.forms import BadAnswer, Form
from stead.threads import off_loop
from stead.tools.results import Unfinished

MAX_QUESTIONS = 20
"""In one call, those that are asked again included."""
_MAX_ROUNDS = 10
_DAY = 86_400
_AT_ONCE = 0.05


class ReportedError(ToolError):
    """The server ran the tool, and says that it failed."""


class Position(BaseModel):
    """Where an unfinished call stands. It is on record between two steps, which may be on different workers."""

    version: str
    process: str | None = None
    """Names the worker's own copy of a stdio server, since only that process may know the call."""
    misses: int = 0
    """How often in a row the next step has come to a worker that has another process."""
    began: float = Field(default_factory=time.time)
    task_id: str | None = None
    poll_seconds: float = 1
    request_state: str | None = None
    requests: dict[str, Any] = {}
    """What the server has asked and nobody has answered."""
    responses: dict[str, Any] = {}
    """The answers that the server has not been sent."""
    answered: list[str] = []
    """The requests of a task that it has been sent answers to. It may go on listing them for a while."""
    questions: int = 0
    problem: str | None = None
    """What was wrong with the last answer."""

    def take(self, answer: str | None) -> None:
        """Apply the answer to the first request. None says that nobody is left to ask."""
        key, request = next(iter(self.requests.items()))
        form = Form.of(request)
        assert form
        self.problem = None
        try:
            response = {"action": "cancel"} if answer is None else form.response(answer)
        except BadAnswer as error:
            self.problem = str(error)
            return
        self.responses[key] = response
        del self.requests[key]

    def waiting(self, seconds: float, question: str | None = None, timeout: float = _DAY) -> Unfinished:
        state = self.model_dump(mode="json")
        return Unfinished(timeout=timeout, poll=seconds, state=state, question=question, resends=self.task_id is None)


@dataclass(frozen=True)
class Request:
    name: str
    version: str
    arguments: dict[str, Any]
    writes: bool


@dataclass(frozen=True)
class Exchange:
    """For a write, `ToolError` and `TransientError` say that nothing happened. Any other error leaves it unknown."""

    label: str
    client: Any
    request: Request
    position: Position

    async def begin(self) -> Any:
        """Send the call. Returns its result, or `Unfinished`."""
        try:
            result = await self._send()
        except Exception as error:
            if self.request.writes and failures.never_began(error):
                raise ToolError(str(error)) from error
            raise
        return await self._follow(result)

    async def resume(self) -> Any:
        """Send the answers that have been given, or look at the task."""
        if self.position.task_id is None:
            return await self._follow(await self._send())
        try:
            state = await self._update_and_get()
        except Exception as error:
            if failures.is_about_sign_in(error):
                raise
            if failures.is_refusal(error):
                raise RuntimeError(f"The MCP server {self.label} no longer knows the task: {error}") from error
            raise TransientError(f"The MCP server {self.label} failed: {describe(error)}") from error
        return await self._follow_task(state)

    async def _send(self) -> Any:
        from mcp_types import ElicitResult

        responses = {key: ElicitResult.model_validate(given) for key, given in self.position.responses.items()}
        try:
            return await self.client.session.call_tool(
                self.request.name,
                self.request.arguments,
                input_responses=responses or None,
                request_state=self.position.request_state,
                allow_input_required=True,
                allow_claimed=True,
            )
        except Exception as error:
            if self.request.writes or failures.is_about_sign_in(error):
                raise
            if failures.is_refusal(error):
                raise ToolError(str(error)) from error
            raise TransientError(f"The MCP server {self.label} failed: {describe(error)}") from error

    async def _follow(self, result: Any) -> Any:
        from mcp_types import InputRequiredResult

        from stead.mcp.extensions import CreatedTask

        position = self.position
        for number in range(_MAX_ROUNDS):
            position.responses = {}
            if isinstance(result, CreatedTask):
                position.task_id = result.task_id
                self._take_interval(result)
                lifetime = _DAY if result.ttl_ms is None else min(max(result.ttl_ms / 1000, 1), 30 * _DAY)
                return position.waiting(position.poll_seconds, timeout=lifetime)
            if not isinstance(result, InputRequiredResult):
                return await self._value_of(result)
            position.request_state = result.request_state
            if result.input_requests:
                asked = result.model_dump(mode="json", by_alias=True, exclude_none=True)
                position.requests = asked["inputRequests"]
                return await off_loop(ask, self.label, position)
            await asyncio.sleep(_AT_ONCE * number)
            try:
                result = await self._send()
            except Exception as error:
                if self.request.writes and failures.is_about_sign_in(error):
                    raise RuntimeError(f"The tool began, and then its sign-in failed: {error}") from error
                raise
        raise RuntimeError(f"The tool asked to be continued more than {_MAX_ROUNDS} times.")

    async def _update_and_get(self) -> Any:
        from stead.mcp.extensions import GET_TASK, UPDATE_TASK, TaskId, TaskInput

        position = self.position
        assert position.task_id
        state = await self.client.request(GET_TASK, TaskId(task_id=position.task_id))
        # An earlier step may have sent them, and died before it could record that.
        wanted = {key: given for key, given in position.responses.items() if key in (state.input_requests or {})}
        position.responses = {}
        if wanted:
            await self.client.request(UPDATE_TASK, TaskInput(task_id=position.task_id, input_responses=wanted))
            position.answered += wanted
            position.began = time.time()
        return state

    async def _follow_task(self, state: Any) -> Any:
        from mcp_types import CallToolResult

        position = self.position
        if state.status == "completed":
            return await self._value_of(CallToolResult.model_validate(state.result))
        if state.status in ("failed", "cancelled"):  # Neither says how far the work had come.
            cause = (state.error or {}).get("message") or state.status_message or "The server gave no reason."
            raise RuntimeError(f"The task ended as {state.status}. {clip(str(cause), 1000)}")
        asked = state.input_requests or {}
        position.requests = {key: request for key, request in asked.items() if key not in position.answered}
        if position.requests:
            return await off_loop(ask, self.label, position)
        self._take_interval(state)
        # Ever less often, so that a task of a day does not cost a request each second.
        return position.waiting(max(position.poll_seconds, min((time.time() - position.began) / 10, 60)))

    def _take_interval(self, task: Any) -> None:
        if task.poll_interval_ms is not None:
            self.position.poll_seconds = min(max(task.poll_interval_ms / 1000, 0.2), 3600)

    async def _value_of(self, result: Any) -> Any:
        if not result.is_error:
            return await off_loop(results.value_of, result)
        if self.request.writes and failures.is_crash(results.text_of(result)):
            raise RuntimeError(results.error_of(result))
        raise ReportedError(results.error_of(result))


def ask(label: str, position: Position) -> Unfinished:
    """Put the first of the server's requests to a person."""
    position.questions += 1
    if max(position.questions, len(position.requests)) > MAX_QUESTIONS:
        raise RuntimeError(f"The tool began, and then took more than {MAX_QUESTIONS} questions.")
    first, *others = [Form.of(request) for request in position.requests.values()]
    if first is None or None in others:
        raise RuntimeError("The tool began, and then asked for input of a kind that Stead cannot give.")
    return position.waiting(_AT_ONCE, first.question(label, position.problem))
