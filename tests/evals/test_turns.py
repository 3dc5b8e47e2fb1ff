import pytest
import yaml

from stead.core.errors import SteadError
from stead.evals.replay.recording import as_text, case_of_conversation
from stead.testing import Call, Fault, Reply
from tests.harness import make_agent
from tests.outside import SEND, Outside


async def test_whole_conversation_is_recorded_and_replayed_turn_by_turn(stead, evaluate):
    outside = Outside()
    agent = make_agent(outside.send(approval="always"))
    first = await stead.start(agent, ["Hello.", SEND, Fault(400), Reply(Call("send", to="bob")), "Sent."])
    await stead.ended(first)
    second = await stead.post(f"runs/{first['id']}/messages", text="Write to Ann and Bob.")
    await stead.decide(await stead.review(second))
    await stead.ended(second)
    third = await stead.post(f"runs/{second['id']}/resume")
    await stead.decide(await stead.review(third))
    await stead.ended(third)

    case, _ = case_of_conversation([await stead.get(f"runs/{run['id']}/audit") for run in (first, second, third)])
    recorded = yaml.safe_load(as_text(case))
    strays = yaml.safe_load(as_text(case)) | {"name": "strays"}
    strays["turns"][1]["replies"] = ["Nothing to do."]
    written = {
        "name": "written",
        "goal": "Hello.",
        "replies": ["Hello."],
        "turns": [{"text": "Write.", "replies": ["No."], "expect": {"calls": ["send"]}}, {"text": "?", "replies": []}],
    }
    report = await evaluate([recorded, strays, written], agent)
    replayed, strayed, failed = (result.trials[0] for result in report.cases)

    assert (replayed.failures, replayed.output) == ([], "Sent.")
    assert [call.arguments["to"] for call in replayed.calls] == ["ann", "bob"]
    assert strayed.departure.startswith("Turn 3: Departs at step 1")
    assert (failed.failures, failed.steps) == (["Turn 2: send was not called."], 2)
    assert outside.sent == ["ann", "bob"]


@pytest.mark.parametrize(
    ("turn", "cause"),
    [
        ({"untrusted": True}, "either `text` or `resume: true`"),
        ({"txet": "Hi."}, "Did you mean `text`"),
        ("Hi.", "turn 2 of `chat` has no `replies`"),
    ],
)
async def test_bad_turn_is_named(evaluate, turn, cause):
    with pytest.raises(SteadError, match=cause):
        await evaluate([{"name": "chat", "goal": "Hello.", "replies": ["Hello."], "turns": [turn]}], make_agent())
