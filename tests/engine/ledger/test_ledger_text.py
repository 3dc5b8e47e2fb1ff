"""Text that Postgres, JSON or UTF-8 cannot hold is stored or refused, wherever it enters."""

import functools
import json

import pytest

from stead import Happened, Partial, ToolError, TransientError, tool
from stead.core.protocol import DECIDE
from stead.testing import Call, Reply, wire
from tests.harness import eventually, make_agent
from tests.outside import SEND, Outside, error_of, outcomes, until

ODD = "a\x00b\ud800c"


def nested(depth):
    return functools.reduce(lambda inner, _: [inner], range(depth), [])


def circular():
    loop = {}
    loop["self"] = loop
    return loop


class Unprintable(Exception):
    def __str__(self):
        raise ValueError(ODD)


@pytest.fixture
def spoken(monkeypatch):
    """The fake model cannot compose a lone surrogate, so it says "§", which becomes one on the wire."""
    real = wire.serialize
    monkeypatch.setattr(wire, "serialize", lambda value: real(value).replace("§".encode(), rb"\ud800"))
    return lambda value: value.replace("\ud800", "§") if isinstance(value, str) else value


VALUES = [
    (ODD, "a\ufffdb\ufffdc"),
    ({ODD: ODD}, '{"a\\u0000b\ufffdc":"a\\u0000b\ufffdc"}'),
    ([float("nan"), float("-inf")], '["nan","-inf"]'),
    (b"\xff\x00", '{"base64":"/wA="}'),
    (nested(5000), "[nested too deeply]"),
    (circular(), "[nested too deeply]"),
    (10**5000, "cannot be shown"),
    (Unprintable(), ""),
    (Partial(ODD, {ODD: b"\xff"}), "Not done"),
]


@pytest.mark.parametrize("effect", ["read", "write"])
async def test_odd_results_reach_the_model(stead, effect):
    @tool(effect=effect, approval="never")
    def give(number: int):
        return VALUES[number][0]

    run = await stead.play(make_agent(give), [Reply(*(Call("give", number=n) for n in range(len(VALUES)))), "Done."])

    assert run["status"] == "resolved"
    assert outcomes(run) == (["done"] * (len(VALUES) - 1) + ["partial"] if effect == "write" else [])
    for result, (_, shown) in zip(stead.results(), VALUES, strict=True):
        assert not result.is_error
        assert shown in result.text
    assert len(await stead.events(run, "tool_result")) == len(VALUES)


@pytest.mark.parametrize("effect", ["read", "write"])
async def test_odd_errors_reach_the_model_and_the_reviewer(stead, effect):
    errors = [ToolError(ODD), TransientError(ODD), SystemExit(ODD), Unprintable(), OSError(b"\xff\x00")]

    @tool(effect=effect, approval="never")
    def fail(number: int) -> None:
        raise errors[number]

    run = await stead.start(make_agent(fail), [Reply(*(Call("fail", number=n) for n in range(5))), "Done."])
    for _ in range(3 if effect == "write" else 0):
        await stead.decide(await stead.review(run), "not_happened")

    assert (await stead.ended(run))["status"] == "resolved"
    unexpected = "not_happened" if effect == "write" else "exception"
    assert [error_of(result) for result in stead.results()] == ["tool_error", "unavailable", *[unexpected] * 3]
    assert "a\ufffdb\ufffdc" in stead.results()[0].text


@pytest.mark.parametrize(
    ("value", "why"),
    [("a\x00", "NUL"), ("\ud800", "surrogate"), (float("nan"), "finite"), (nested(100), "nested")],
    ids=["nul", "surrogate", "nan", "deep"],
)
async def test_odd_values_are_refused_from_the_model_and_from_people(stead, spoken, value, why):
    outside = Outside()
    agent = make_agent(outside.send(effect="irreversible"))
    run = await stead.start(agent, [Reply(Call("send", to=spoken(value))), SEND, "Done."])
    review = await stead.review(run)
    assert error_of(stead.results()[0]) == "invalid_arguments"
    assert why in stead.results()[0].text

    for path, body in [
        ("runs", {"agent": agent.name, "goal": value}),
        ("runs", {"agent": agent.name, "goal": "Go.", "input": {"deep": value}}),
        (f"runs/{run['id']}/messages", {"text": value}),
        (f"reviews/{review['id']}/decision", {"verdict": "approve", "text": value}),
        (f"reviews/{review['id']}/decision", {"verdict": "approve", "arguments": {"to": value}}),
    ]:
        response = await stead.http.post(f"/v1/{path}", content=json.dumps(body))
        assert (response.status_code, why in response.json()["detail"]) == (422, True)
    await stead.workflow(run).signal(DECIDE, {"review_id": review["id"], "verdict": "approve", "text": value})
    (refused,) = await eventually(lambda: stead.events(run, "signal_refused"))
    assert why in refused["why"]

    assert outside.sent == []
    await stead.decide(review)
    assert outcomes(await stead.ended(run)) == ["done"]


async def test_odd_words_of_the_model_are_stored(stead, spoken):
    odd = spoken(ODD)
    script = [Reply(odd, Call("send", to="ann"), Call(f"no{odd}")), odd]
    run = await stead.start(make_agent(Outside().send(effect="irreversible")), script)
    await stead.decide(await stead.review(run))

    assert (await stead.ended(run))["output"] == "a\ufffdb\ufffdc"


async def test_odd_text_from_hooks_is_stored(stead):
    send = Outside().send([OSError(ODD)], effect="irreversible", timeout=1.5)
    send.preview(lambda ctx, arguments: ODD)
    send.reconcile(lambda ctx, arguments: Happened({ODD: float("nan")}))

    @send.undo
    def recall(ctx, arguments, result):
        raise ToolError(ODD)

    run = await stead.start(make_agent(send), [SEND, "Done."])
    await stead.decide(await stead.review(run))
    assert outcomes(await stead.ended(run)) == ["done"]
    await stead.post(f"runs/{run['id']}/undo")
    run = await until(stead, run, lambda now: now["undo"]["status"] == "finished")

    assert run["undo"]["not_undone"][0]["why"].endswith("a\ufffdb\ufffdc")
