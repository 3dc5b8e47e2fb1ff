"""Running a sub-agent as a child workflow."""

from temporalio import workflow
from temporalio.common import SearchAttributePair, TypedSearchAttributes, WorkflowIDReusePolicy
from temporalio.exceptions import ChildWorkflowError, WorkflowAlreadyStartedError

from stead.core.protocol import AGENT_RUN, Child, End, RunState
from stead.workflows import display


async def run_child(child: Child, parent: RunState, tries: int) -> float:
    """Run a sub-agent, and return the seconds of budget it used. The record says how it ended, or that it has not."""
    ours = workflow.info().typed_search_attributes
    changed = {display.AGENT.name: child.agent, display.STATUS.name: "running"}
    keys = (display.AGENT, display.TENANT, display.STATUS, display.BUSINESS_ID)
    pairs = [SearchAttributePair(key, changed.get(key.name, value)) for key in keys if (value := ours.get(key))]
    summary = child.summary.replace("`", "'")
    try:
        end: End = await workflow.execute_child_workflow(
            AGENT_RUN,
            RunState(
                child.run_id,
                seconds=child.seconds,
                seconds_used=child.seconds_used,
                steps_per_history=parent.steps_per_history,
            ),
            id=child.run_id,
            result_type=End,
            task_timeout=workflow.info().task_timeout,
            id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
            # The default would terminate a child in mid-write. A parent that ends asks its children to cancel instead.
            parent_close_policy=workflow.ParentClosePolicy.ABANDON,
            cancellation_type=workflow.ChildWorkflowCancellationType.ABANDON,
            static_summary=f"{child.agent}: {display.literal(summary)}",
            search_attributes=TypedSearchAttributes(pairs),
        )
    except (ChildWorkflowError, WorkflowAlreadyStartedError):
        # It was cancelled or terminated, or a reset has left it running without us.
        await workflow.sleep(min(0.1 * 2 ** min(tries, 10), 60), summary=f"before looking at {child.agent} again")
        return 0.0
    return max(end.seconds - child.seconds_used, 0.0)
