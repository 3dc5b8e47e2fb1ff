"""Everything that the API and activities ask of Temporal."""

import asyncio
import contextlib
import json
import logging
import re
from collections.abc import Awaitable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import Enum, auto
from typing import Any, TypeVar
from urllib.parse import quote

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest, GetWorkflowExecutionHistoryReverseRequest
from temporalio.client import (
    Client,
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleAlreadyRunningError,
    ScheduleIntervalSpec,
    SchedulePolicy,
    ScheduleSpec,
    ScheduleUpdate,
    WorkflowExecutionStatus,
)
from temporalio.common import (
    Priority,
    SearchAttributePair,
    TypedSearchAttributes,
    WorkflowIDConflictPolicy,
    WorkflowIDReusePolicy,
)
from temporalio.envconfig import ClientConfig, ClientConnectConfig
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from stead.core.errors import SteadError
from stead.core.protocol import AGENT_RUN, DECIDE, JANITOR, UNDO_RUN, RunState
from stead.core.redact import preview
from stead.core.text import clip, clip_bytes, describe
from stead.settings import Settings
from stead.store.runs import RunRow
from stead.workflows import display
from stead.workflows.consolidation import CONSOLIDATION
from stead.workflows.payloads import CONVERTER

T = TypeVar("T")
log = logging.getLogger(__name__)

_REQUEST_SECONDS = 5
_TASK_TIMEOUT = timedelta(seconds=5)
_DENIED = (RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.PERMISSION_DENIED)
_ATTRIBUTES = (display.AGENT, display.TENANT, display.STATUS, display.BUSINESS_ID)
# The SDK reports a failed connection only as text.
_ADVICE = (
    ("Unauthenticated|PermissionDenied", "Check TEMPORAL_API_KEY."),
    ("NotValidForName", "The server's certificate is for another name. Check TEMPORAL_TLS_SERVER_NAME."),
    ("InvalidCertificate", "The server's certificate is not trusted. Check TEMPORAL_TLS_SERVER_CA_CERT_PATH."),
    ("ConnectionRefused|dns error", "Check TEMPORAL_ADDRESS."),
)


class TemporalAway(Exception):
    """Temporal did not confirm a request. It may still have carried it out."""


class WorkflowState(Enum):
    MISSING = auto()
    AT_WORK = auto()
    """It is running, and has an activity under way."""
    IDLE = auto()
    """It is running, and has none."""
    COMPLETED = auto()
    CANCELLED = auto()
    TERMINATED = auto()
    FAILED = auto()


_CLOSED: dict[WorkflowExecutionStatus | None, WorkflowState] = {
    WorkflowExecutionStatus.COMPLETED: WorkflowState.COMPLETED,
    WorkflowExecutionStatus.CANCELED: WorkflowState.CANCELLED,
    WorkflowExecutionStatus.TERMINATED: WorkflowState.TERMINATED,
    WorkflowExecutionStatus.FAILED: WorkflowState.FAILED,
    WorkflowExecutionStatus.TIMED_OUT: WorkflowState.FAILED,
}


@dataclass(frozen=True)
class RunFacts:
    """What Temporal knows of a run."""

    tenant: str
    agent: str
    queue: str
    business_id: str | None
    started_at: datetime


class Temporal:
    def __init__(self, client: Client, settings: Settings) -> None:
        self.client = client
        self._settings = settings
        self._searchable = False

    @classmethod
    async def connect(cls, settings: Settings, address: str | None = None) -> "Temporal":
        """Connect as Temporal's standard variables and profile say, or to a development server at `address`."""
        try:
            config = ClientConnectConfig(target_host=address) if address else ClientConfig.load_client_connect_config()
        except (RuntimeError, ValueError, OSError) as error:
            raise SteadError(f"Temporal's variables or profile cannot be used: {describe(error)}") from error
        config.setdefault("target_host", "localhost:7233")
        try:
            temporal = cls(await asyncio.wait_for(Client.connect(**config, data_converter=CONVERTER), 15), settings)
        except (RuntimeError, ValueError, TimeoutError) as error:
            raise SteadError(_why_not_connected(config, error)) from error
        await temporal._prepare_namespace()
        return temporal

    def url(self, run_id: str) -> str | None:
        base = self._settings.temporal_ui_url
        if not base:
            return base
        return f"{base.rstrip('/')}/namespaces/{quote(self.client.namespace, safe='')}/workflows/{run_id}"

    async def ping(self) -> None:
        # Not gRPC's health check, which Temporal Cloud refuses to a key that is limited to a namespace.
        request = DescribeNamespaceRequest(namespace=self.client.namespace)
        await call(self.client.workflow_service.describe_namespace(request, timeout=timedelta(seconds=2)))

    async def start_run(self, run: RunRow, seconds_used: float = 0.0, *, replace: bool = False) -> None:
        """Start a run's workflow. Safe to repeat. With `replace`, one that it has on another queue is terminated."""
        state = RunState(
            run.id,
            seconds=run.budget.seconds,
            seconds_used=min(seconds_used, run.budget.seconds),
            asks_for_time=run.progress.spending.asks_for_time,
            steps_per_history=self._settings.steps_per_history,
            is_gateway_call=run.is_gateway_call,
        )
        values = (run.agent, run.tenant, "running", clip_bytes(run.business_id or "", 600))
        pairs = [SearchAttributePair(key, value) for key, value in zip(_ATTRIBUTES, values, strict=True) if value]
        budget = run.budget
        money = "no money cap" if budget.usd is None else f"${budget.usd}"
        short_goal = preview(run.goal, 150).replace("`", "'")
        await self._start(
            AGENT_RUN,
            state,
            run,
            id=run.id,
            replace=replace,
            static_summary=f"{run.agent}: {display.literal(short_goal)}",
            static_details=(
                f"**Goal:** {display.literal(preview(run.goal, 1000))}\n\n**Budget:** {budget.steps} steps, "
                f"{budget.tool_calls} tool calls, {budget.tokens:,} tokens, {money}, {budget.seconds:g} s"
            ),
            search_attributes=TypedSearchAttributes(pairs) if self._searchable else None,
        )

    async def start_undo(self, run: RunRow, *, replace: bool = False) -> None:
        """Start the latest round of a run's undo. Safe to repeat: a round that Temporal saw finish never restarts."""
        await self._start(
            UNDO_RUN,
            run.id,
            run,
            id=undo_id(run),
            replace=replace,
            static_summary=f"undo {display.literal(run.id)}",
            id_reuse_policy=WorkflowIDReusePolicy.ALLOW_DUPLICATE_FAILED_ONLY,
        )

    async def start_consolidation(self, run: RunRow) -> None:
        """Start the workflow that writes an ended run's memories. Safe to repeat."""
        await self._start(
            CONSOLIDATION,
            run.id,
            run,
            id=f"{run.id}-memory",
            static_summary=f"remember from {display.literal(run.id)}",
            id_reuse_policy=WorkflowIDReusePolicy.ALLOW_DUPLICATE,
        )

    async def signal(self, run_id: str, review_id: str, verdict: str | None = None) -> None:
        """Tell a run that a review was settled. The janitor repeats a signal that is lost."""
        payload = {"review_id": review_id}
        if verdict:
            payload["verdict"] = verdict
        await _best_effort(self.client.get_workflow_handle(run_id).signal(DECIDE, payload))

    async def cancel(self, run_id: str) -> None:
        """Interrupt a run whose record already says that it stops. The janitor repeats a request that is lost."""
        await _best_effort(self.client.get_workflow_handle(run_id).cancel())

    async def state_of(self, workflow_id: str) -> WorkflowState:
        described = await unless_missing(self.client.get_workflow_handle(workflow_id).describe())
        if described is None:
            return WorkflowState.MISSING
        if described.status in _CLOSED:
            return _CLOSED[described.status]
        if described.raw_description.pending_activities:
            return WorkflowState.AT_WORK
        return WorkflowState.IDLE

    async def facts_of(self, run_id: str) -> RunFacts:
        described = await call(self.client.get_workflow_handle(run_id).describe())
        attributes = described.typed_search_attributes
        return RunFacts(
            tenant=attributes.get(display.TENANT) or described.raw_info.priority.fairness_key or "default",
            agent=attributes.get(display.AGENT) or "unknown",
            queue=described.task_queue,
            business_id=attributes.get(display.BUSINESS_ID),
            started_at=described.start_time,
        )

    async def watermark(self, run_id: str) -> int:
        """How many events the run's record held, as its workflow's latest activities reported it."""
        request = GetWorkflowExecutionHistoryReverseRequest(
            namespace=self.client.namespace, execution=WorkflowExecution(workflow_id=run_id), maximum_page_size=40
        )
        response = await call(self.client.workflow_service.get_workflow_execution_history_reverse(request))
        payloads = [
            payload
            for event in response.history.events
            for payload in (
                *event.activity_task_completed_event_attributes.result.payloads,
                *event.activity_task_scheduled_event_attributes.input.payloads,
            )
        ]
        return max((json.loads(payload.data).get("events", 0) for payload in payloads), default=0)

    async def started_between(self, queue: str, start: datetime, end: datetime) -> set[str]:
        """The runs on a queue whose workflows began, or moved to a new history, in this span."""
        span = f"StartTime >= '{start.isoformat()}' AND StartTime < '{end.isoformat()}'"
        listing = self.client.list_workflows(f"WorkflowType = '{AGENT_RUN}' AND {span}")
        found: set[str] = set()
        while listing.current_page is None or listing.next_page_token:
            await call(listing.fetch_next_page())
            found |= {execution.id for execution in listing.current_page or () if execution.task_queue == queue}
        return found

    async def recently_killed(self) -> list[str]:
        since = (datetime.now(UTC) - timedelta(minutes=10)).isoformat()
        killed = "ExecutionStatus IN ('Terminated', 'Failed', 'TimedOut')"
        query = f"WorkflowType = '{AGENT_RUN}' AND {killed} AND CloseTime > '{since}'"

        async def listed() -> list[str]:
            return [execution.id async for execution in self.client.list_workflows(query, limit=1000)]

        return await call(listed())

    async def schedule_janitor(self, queue: str, seconds: float) -> None:
        name = _janitor_id(queue)
        schedule = Schedule(
            action=ScheduleActionStartWorkflow(JANITOR, seconds, id=name, task_queue=queue, task_timeout=_TASK_TIMEOUT),
            spec=ScheduleSpec(intervals=[ScheduleIntervalSpec(every=timedelta(seconds=seconds))]),
            policy=SchedulePolicy(catchup_window=timedelta(minutes=1)),
        )
        try:
            try:
                await self.client.create_schedule(name, schedule, trigger_immediately=True)
            except ScheduleAlreadyRunningError:
                await self.client.get_schedule_handle(name).update(lambda _: ScheduleUpdate(schedule))
        except RPCError as error:
            message = f"Temporal did not take the schedule {name} ({error})."
            if error.status in _DENIED:
                message += " The key or certificate needs write access to the namespace."
            raise SteadError(message) from error

    async def restore_janitor(self, queue: str, seconds: float) -> bool:
        """Set Temporal up again if it has lost the janitor's schedule, and say whether it had."""
        if await unless_missing(self.client.get_schedule_handle(_janitor_id(queue)).describe()):
            return False
        await call(self._prepare_namespace())
        await call(self.schedule_janitor(queue, seconds))
        return True

    async def _start(self, workflow: str, argument: Any, run: RunRow, *, replace: bool = False, **options: Any) -> None:
        options.setdefault("id_reuse_policy", WorkflowIDReusePolicy.REJECT_DUPLICATE)
        if replace:
            options["id_reuse_policy"] = WorkflowIDReusePolicy.ALLOW_DUPLICATE
            options["id_conflict_policy"] = WorkflowIDConflictPolicy.TERMINATE_EXISTING
        priority = Priority(fairness_key=run.tenant)

        async def start() -> None:
            with contextlib.suppress(WorkflowAlreadyStartedError):
                await self.client.start_workflow(
                    workflow, argument, task_queue=run.queue, task_timeout=_TASK_TIMEOUT, priority=priority, **options
                )

        try:
            await call(start())
        except TemporalAway as error:
            if not (options.get("search_attributes") and _has_status(error, RPCStatusCode.INVALID_ARGUMENT)):
                raise
            # A Temporal that has lost its data has lost the search attributes with it.
            await call(self._prepare_namespace())
            if not self._searchable:
                options["search_attributes"] = None
            await call(start())

    async def _prepare_namespace(self) -> None:
        """Check that the namespace can be used, and register Stead's search attributes if it lacks them."""
        query = " AND ".join(f"{key.name} = 'x'" for key in _ATTRIBUTES)
        for registered in (False, True):
            try:
                await self.client.count_workflows(query)
            except RPCError as error:
                if error.status == RPCStatusCode.NOT_FOUND:
                    raise SteadError(
                        f"Temporal has no namespace {self.client.namespace!r}. Create it, or check TEMPORAL_NAMESPACE."
                    ) from error
                if error.status in _DENIED:
                    raise SteadError(
                        f"Temporal refuses access to the namespace {self.client.namespace!r} ({error}). "
                        "Check TEMPORAL_NAMESPACE, and TEMPORAL_API_KEY or the client certificate."
                    ) from error
                if registered:
                    names = ", ".join(key.name for key in _ATTRIBUTES)
                    log.warning("Runs will not be searchable. Register the Keyword attributes %s. (%s)", names, error)
                    self._searchable = False
                    return
                for key in _ATTRIBUTES:  # Temporal Cloud refuses this. There, a person registers them.
                    kinds = {key.name: IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD}
                    request = AddSearchAttributesRequest(namespace=self.client.namespace, search_attributes=kinds)
                    await _best_effort(self.client.operator_service.add_search_attributes(request))
            else:
                self._searchable = True
                return


def undo_id(run: RunRow) -> str:
    """The workflow of the run's latest round of undo."""
    assert run.undo
    return f"{run.id}-undo-{run.undo.round}"


def _janitor_id(queue: str) -> str:
    return f"stead-janitor-{queue}"


def _has_status(error: TemporalAway, status: RPCStatusCode) -> bool:
    return isinstance(error.__cause__, RPCError) and error.__cause__.status == status


async def unless_missing(request: Awaitable[T]) -> T | None:
    try:
        return await call(request)
    except TemporalAway as error:
        if _has_status(error, RPCStatusCode.NOT_FOUND):
            return None
        raise


def _why_not_connected(config: ClientConnectConfig, error: Exception) -> str:
    cause = " ".join(str(error).split()) or "no answer"
    if key := config.get("api_key"):
        cause = cause.replace(key, "[key]")
    advice = _connection_advice(cause, tls=bool(config.get("tls")))
    return f"Cannot connect to Temporal at {config['target_host']} ({clip(cause, 400)}). {advice}"


def _connection_advice(cause: str, *, tls: bool) -> str:
    for pattern, advice in _ADVICE:
        if re.search(pattern, cause, re.IGNORECASE):
            return advice
    if tls:
        return (
            "Check TEMPORAL_ADDRESS. "
            "TLS is on: the server may want TEMPORAL_TLS_CLIENT_CERT_PATH, or TEMPORAL_TLS=false."
        )
    return "Check TEMPORAL_ADDRESS. TLS is off: for a server with it, set TEMPORAL_TLS=true."


async def call(request: Awaitable[T]) -> T:
    """Await a request to Temporal. Raises `TemporalAway` if it fails or takes too long."""
    try:
        async with asyncio.timeout(_REQUEST_SECONDS):
            return await request
    except (RPCError, TimeoutError) as error:
        raise TemporalAway(clip(str(error), 300) or "no answer") from error


async def _best_effort(request: Awaitable[Any]) -> None:
    """Await a request to Temporal, and only log a failure."""
    try:
        await call(request)
    except TemporalAway as error:
        log.debug("Temporal did not take a request: %s", error)
