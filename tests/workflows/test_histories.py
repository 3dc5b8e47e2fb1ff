"""Today's workflow code replays the histories that runs in flight may have. See docs/development.md."""

import base64
import json
from pathlib import Path

import pytest
from temporalio import activity, workflow
from temporalio.client import WorkflowHistory
from temporalio.worker import Replayer, UnsandboxedWorkflowRunner

from stead.activities.wrappers import Activities
from stead.worker.serve import WORKFLOWS
from stead.workflows import activities
from stead.workflows.payloads import CONVERTER

FOLDER = Path(__file__).parents[1] / "histories"
HISTORIES = sorted(FOLDER.glob("*.json"))


async def replay(path):
    replayer = Replayer(workflows=WORKFLOWS, workflow_runner=UnsandboxedWorkflowRunner(), data_converter=CONVERTER)
    await replayer.replay_workflow(WorkflowHistory.from_json(path.stem, path.read_text()))


@pytest.mark.parametrize("path", HISTORIES, ids=lambda path: path.stem)
async def test_history_replays(path):
    await replay(path)


async def test_replay_notices_a_changed_workflow(monkeypatch):
    real = activities.call_tool

    async def after_a_pause(*arguments):
        await workflow.sleep(1)
        return await real(*arguments)

    monkeypatch.setattr(activities, "call_tool", after_a_pause)

    with pytest.raises(workflow.NondeterminismError):
        await replay(FOLDER / "reads_and_write.json")


def test_every_workflow_and_activity_is_in_some_history():
    events = [event for path in HISTORIES for event in json.loads(path.read_text())["events"]]

    def names(attributes, kind):
        return {event[attributes][kind]["name"] for event in events if attributes in event}

    assert names("workflowExecutionStartedEventAttributes", "workflowType") == {each.__name__ for each in WORKFLOWS}
    registered = {activity._Definition.must_from_callable(each).name for each in Activities(None, None).all}
    markers = [event.get("markerRecordedEventAttributes", {}) for event in events]
    local = [
        each["details"]["data"]["payloads"][0] for each in markers if each.get("markerName") == "core_local_activity"
    ]
    local_names = {json.loads(base64.b64decode(payload["data"]))["activity_type"] for payload in local}
    assert names("activityTaskScheduledEventAttributes", "activityType") | local_names == registered
