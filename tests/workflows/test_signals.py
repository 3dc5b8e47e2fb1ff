"""Decisions that come by Temporal's own tools, early, late or malformed."""

import asyncio
import json
import subprocess

import pytest
from temporalio.api.common.v1 import Payload, WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest
from temporalio.common import RawValue

from stead.engine.calls import step_gate
from stead.testing import Call, Reply
from tests.harness import eventually, make_agent, unique

REFUND = [Reply(Call("refund", amount=100)), "Done."]


def approval(review, **more):
    return {"review_id": review["id"], "verdict": "approve", "by": "on-call", **more}


async def status_of(stead, review):
    return (await stead.get(f"reviews/{review['id']}"))["status"]


async def test_temporals_own_cli_approves_and_is_recorded_as_such(stead, servers, till):
    run = await stead.start(make_agent(till.refund()), REFUND)
    review = await stead.review(run)

    command = [servers.temporal.program, "workflow", "signal", "--address", servers.temporal.address, "-w", run["id"]]
    command += ["--name", "decide", "--input", json.dumps(approval(review, arguments={"amount": 5}))]
    await asyncio.to_thread(subprocess.run, command, check=True, capture_output=True)
    await stead.ended(run)

    decision = (await stead.get(f"reviews/{review['id']}"))["decision"]
    assert (decision["by"], decision["via"], decision["key_id"], till.paid) == ("on-call", "signal", None, [5])


async def test_malformed_signals_harm_nothing(stead, till):
    run = await stead.start(make_agent(till.refund()), REFUND)
    review = await stead.review(run)
    other = await stead.review(await stead.submit(run["agent"]))

    def raw(data, encoding=b"json/plain"):
        return RawValue(Payload(metadata={"encoding": encoding}, data=data))

    bad = [[], [None], [7, 8], ["approve"], [[review["id"]]], [{}], [{"review_id": 5}], [b"\xff"], [raw(b"{")]]
    bad += [[raw(b"[" * 5000 + b"]" * 5000)], [raw(b"x", b"unknown/codec")], [{"review_id": "x" * 500_000}]]
    changes = [{"verdict": "yes"}, {"verdict": "answer"}, {"by": "a\0b"}, {"by": "\ud800"}, {"stop": True}, {"typo": 1}]
    changes += [{"arguments": {"amount": float("nan")}}, {"arguments": {"amount": "lots"}}, {"review_id": other["id"]}]
    for payloads in bad + [[approval(review, **change)] for change in changes]:
        await stead.workflow(run).signal("decide", args=payloads)
    await eventually(lambda: _refusals(stead, run, "another run"))
    assert (await status_of(stead, review), await status_of(stead, other), till.paid) == ("open", "open", [])

    await stead.workflow(run).signal("decide", approval(review))
    assert ((await stead.ended(run))["status"], till.paid) == ("resolved", [100])


@pytest.mark.parametrize(
    ("options", "settings"),
    [({"reviewers": "finance"}, {}), ({"four_eyes": True}, {}), ({}, {"api_decisions_only": True})],
)
async def test_raw_signal_cannot_settle_a_restricted_review(stead, till, options, settings):
    agent = make_agent(till.refund(**options))
    stead.model.script(REFUND)
    await stead.serve(agent, **settings)
    run = await stead.submit(agent)
    review = await stead.review(run)

    await stead.workflow(run).signal("decide", approval(review))
    await eventually(lambda: _refusals(stead, run, "API"))
    assert (await status_of(stead, review), till.paid) == ("open", [])

    await (await stead.key_for(groups=["finance"])).decide(review)
    await stead.ended(run)
    assert till.paid == [100]


async def test_timer_expires_a_review_and_the_run_with_it(stead, till):
    run = await stead.play(make_agent(till.refund(), review_timeout=0.5), REFUND)
    (review,) = (await stead.get("reviews", run_id=run["id"]))["items"]

    late = await stead.decide(review, expect=409)

    assert (run["status"], run["reason"], review["status"], till.paid) == ("abandoned", "review_expired", "expired", [])
    assert "expired" in late["detail"]
    assert "Refund $100" in run["handoff"]["decision_needed"]


async def test_late_approval_is_refused_when_no_worker_saw_the_deadline_pass(stead, till):
    agent = make_agent(till.refund())
    run = await stead.start(agent, REFUND)
    review = await stead.review(run)
    await stead.stop_workers()
    await stead.sql("UPDATE reviews SET expires_at = now() WHERE id = $1", review["id"])

    await stead.decide(review, expect=409)
    await stead.workflow(run).signal("decide", approval(review))
    await stead.serve(agent)
    run = await stead.ended(run)

    after = await stead.get(f"reviews/{review['id']}")
    assert (run["reason"], after["status"], after["decision"], till.paid) == ("review_expired", "expired", None, [])


async def test_decision_holds_with_no_worker_up(stead, till):
    agent = make_agent(till.refund())
    run = await stead.start(agent, REFUND)
    review = await stead.review(run)
    await stead.stop_workers()

    await stead.decide(review, expect=200)
    await stead.serve(agent)

    assert ((await stead.ended(run))["status"], till.paid) == ("resolved", [100])


@pytest.mark.parametrize("way", ["api", "signal"])
async def test_approval_that_arrives_before_the_workflow_knows_of_the_review_holds(stead, till, monkeypatch, way):
    gate_step = step_gate.gate_step

    async def approve_at_once(services, run, calls):
        gated = await gate_step(services, run, calls)
        review = {"id": gated[1][0].review_id}
        await (stead.decide(review) if way == "api" else stead.workflow(run.id).signal("decide", approval(review)))
        return gated

    monkeypatch.setattr(step_gate, "gate_step", approve_at_once)
    run = await stead.play(make_agent(till.refund()), REFUND)

    assert (run["status"], till.paid) == ("resolved", [100])


async def test_reset_cannot_turn_a_rejection_into_a_refund(stead, till):
    agent = make_agent(till.refund())
    run = await stead.start(agent, REFUND)
    review = await stead.review(run)
    await stead.decide(review, "reject")
    before = await stead.ended(run)
    await stead.workflow(run).result()
    await stead.stop_workers()

    events = (await stead.workflow(run).fetch_history()).events
    first_task = next(e.event_id for e in events if e.HasField("workflow_task_completed_event_attributes"))
    await stead.temporal.client.workflow_service.reset_workflow_execution(
        ResetWorkflowExecutionRequest(
            namespace="default",
            workflow_execution=WorkflowExecution(workflow_id=run["id"]),
            workflow_task_finish_event_id=first_task,
            request_id=unique("reset"),
        )
    )
    await stead.workflow(run).signal("decide", approval(review))
    await stead.serve(agent)
    await stead.workflow(run).result()

    assert (till.paid, len(stead.model.requests)) == ([], 2)
    assert await stead.run(run) == before


async def _refusals(stead, run, words):
    return [event for event in await stead.events(run, "signal_refused") if words in event["why"]]
