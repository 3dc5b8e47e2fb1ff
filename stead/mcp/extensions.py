"""What Stead tells a server of the 2026 generation that it can do: wait for a task, and have a form filled in."""

from typing import Any, Literal

from mcp import Method
from mcp.client.extension import ClientExtension, ResultClaim
from mcp_types import CLIENT_CAPABILITIES_META_KEY, CallToolResult, RequestParams, Result

from stead.core.gateway import TASKS


class Task(Result):
    task_id: str
    status: str
    status_message: str | None = None
    ttl_ms: float | None = None
    poll_interval_ms: float | None = None


class CreatedTask(Task):
    result_type: Literal["task"]


class TaskState(Task):
    result: dict[str, Any] | None = None
    error: dict[str, Any] | None = None
    input_requests: dict[str, Any] | None = None


class TaskId(RequestParams):
    task_id: str


class TaskInput(TaskId):
    input_responses: dict[str, Any]


GET_TASK = Method("tasks/get", TaskId, TaskState, name_param="taskId")
UPDATE_TASK = Method("tasks/update", TaskInput, Result, name_param="taskId")


class Tasks(ClientExtension):
    identifier = TASKS

    def claims(self) -> list[ResultClaim[Any]]:
        return [ResultClaim(result_type="task", model=CreatedTask, resolve=_left_to_the_run)]


async def _left_to_the_run(task: CreatedTask, context: Any) -> CallToolResult:
    raise AssertionError("A run waits for a task on record, so every call passes `allow_claimed`.")


async def offer_forms(message: Any, call_next: Any) -> Any:
    """Declare elicitation only where each request carries the capabilities.

    An older server would ask over the open connection, which does not say for which run, and ends with the worker.
    """
    if (declared := message.meta.get(CLIENT_CAPABILITIES_META_KEY)) is not None:
        message = message.with_meta({CLIENT_CAPABILITIES_META_KEY: {**declared, "elicitation": {"form": {}}}})
    return await call_next(message)


def client_options() -> dict[str, Any]:
    return {"extensions": [Tasks()], "middleware": [offer_forms]}
