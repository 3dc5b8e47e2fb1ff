"""Undoing an ended run."""

import threading

import pytest
from pydantic import BaseModel

from stead import ToolError, tool
from stead.testing import Call, Reply
from tests.harness import eventually, make_agent
from tests.outside import SEND, Outside, outcomes, until


class Booking(BaseModel):
    room: int


def booking(undone, trouble=lambda room: None, **options):
    @tool(effect="write", trusted=True, **options)
    def book(room: int) -> Booking:
        if room < 0:
            raise ToolError("No such room.")
        return Booking(room=room)

    @book.undo
    def unbook(ctx, arguments, result):
        undone.append(result.room)
        trouble(arguments["room"])

    return book


def book(*rooms):
    return Reply(*(Call("book", room=room) for room in rooms))


async def undo(stead, run):
    await stead.post(f"runs/{run['id']}/undo", expect=202)
    return await until(stead, run, lambda now: now["undo"]["status"] == "finished")


def reasons(run):
    return [left["why"] for left in run["undo"]["not_undone"]]


async def test_undo_goes_newest_first_and_reports_what_it_could_not_undo(stead):
    undone = []
    run = await stead.play(make_agent(booking(undone), Outside().send()), [book(1, 2), SEND, book(-1, 3), "Done."])

    run = await undo(stead, run)

    assert undone == [3, 2, 1]
    assert outcomes(run) == ["undone", "undone", "done", "failed", "undone"]
    assert run["undo"]["undone"] == [run["effects"][n]["id"] for n in (4, 1, 0)]
    assert run["undo"]["not_undone"] == [
        {"effect_id": run["effects"][2]["id"], "tool": "send", "why": "The tool has no undo hook."}
    ]


async def test_second_undo_tries_only_what_the_first_was_refused(stead):
    undone = []

    def refuse_once(room):
        if undone == [2]:
            raise ToolError("The desk is closed.")

    run = await stead.play(make_agent(booking(undone, refuse_once)), [book(1, 2), "Done."])
    assert reasons(await undo(stead, run)) == ["The undo's outcome is failed. The desk is closed."]

    run = await undo(stead, run)

    assert (undone, outcomes(run), reasons(run)) == ([2, 1, 2], ["undone", "undone"], [])


@pytest.mark.parametrize(("verdict", "calls"), [("happened", [1]), ("not_happened", [1, 1])])
async def test_unclear_undo_is_not_repeated_until_a_person_has_looked(stead, verdict, calls):
    undone = []

    def drop_once(room):
        if undone == [1]:
            raise ConnectionResetError

    run = await stead.play(make_agent(booking(undone, drop_once, idempotent=True)), [book(1), "Done."])
    await undo(stead, run)
    run = await undo(stead, run)
    assert (undone, outcomes(run)) == ([1], ["done"])
    assert "An earlier undo may have" in reasons(run)[0]

    await stead.decide(run["reviews"][0], verdict)
    run = await undo(stead, run)

    assert (undone, outcomes(run), reasons(run)) == (calls, ["undone"], [])


async def test_unknown_effect_is_not_undone(stead):
    undone, send = [], Outside().send([ConnectionResetError()])
    send.undo(lambda ctx, arguments, result: undone.append(result))
    run = await undo(stead, await stead.play(make_agent(send, review_timeout=0.1), [SEND]))
    assert (undone, reasons(run)[0][:12]) == ([], "Nobody knows")

    await stead.decide(run["reviews"][0], "happened")

    assert (outcomes(await undo(stead, run)), undone) == (["undone"], [None])


async def test_undo_waits_for_a_worker_and_reports_a_retired_version(stead):
    undone = []
    agent = make_agent(booking(undone))
    run = await stead.play(agent, [book(1), "Done."])
    await stead.stop_workers()
    assert (await stead.post(f"runs/{run['id']}/undo"))["undo"]["status"] == "running"

    await stead.serve(make_agent(booking(undone, version=2), name=agent.name))
    run = await until(stead, run, lambda now: now["undo"]["status"] == "finished")

    assert (undone, reasons(run)) == ([], ["Version 1 of the tool is no longer deployed."])


async def test_asking_again_during_an_undo_starts_no_second_one(stead):
    undone, release = [], threading.Event()
    run = await stead.play(make_agent(booking(undone, lambda room: release.wait(60))), [book(1), "Done."])
    await stead.post(f"runs/{run['id']}/undo")
    await eventually(lambda: undone)

    assert (await stead.post(f"runs/{run['id']}/undo"))["undo"]["round"] == 1
    await stead.post(f"runs/{run['id']}/messages", text="Again.", expect=409)
    release.set()

    assert (outcomes(await stead.run(run, wait=60)), undone) == (["undone"], [1])


async def test_undo_needs_an_ended_run_of_ones_own_tenant_and_the_review_role(stead):
    run = await stead.start(make_agent(Outside().send(effect="irreversible")), [SEND])
    path = f"runs/{run['id']}/undo"

    assert "Cancel it first" in (await stead.post(path, expect=409))["detail"]
    await (await stead.key_for(roles=["submit"])).post(path, expect=403)
    await (await stead.key_for(tenant="another")).post(path, expect=404)
