"""Results and transcripts of a size that others choose. No test is timed: each would fail or hang if work piled up."""

import itertools
import json
import random
import threading
from datetime import datetime
from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import AfterValidator, BaseModel, Field, field_validator

from stead import Context, Image, Partial, tool
from stead.core.clipping import clip_json
from stead.core.origins import Origin, Source
from stead.core.vouching import hints
from stead.engine import user_code
from stead.store.histories import Histories
from stead.testing import Call, Reply
from stead.tools.results import MAX_CHARACTERS, render
from stead.tools.validators import has_validators
from tests.harness import make_agent
from tests.model.exchange import png
from tests.outside import Outside, outcomes


@pytest.mark.parametrize(
    "make",
    [
        lambda: ("x" * 1000 for _ in itertools.count()),
        lambda: [["x" * 1000] * 100_000] * 100_000,
        lambda: {"a": "x" * 20_000_000},
    ],
    ids=["endless", "shared", "one string"],
)
def test_result_past_the_limit_is_cut_without_being_walked_whole(make):
    text = render(make()).text

    assert text[MAX_CHARACTERS:].startswith("\n[Cut here")


def test_result_just_inside_the_limit_is_whole():
    value = [{"n": 1.5, "ok": True, "tags": [], "text": "é" * 959}] * 9990

    assert MAX_CHARACTERS - 20_000 < len(render(value).text) <= MAX_CHARACTERS
    assert render(value).value == value


def test_files_past_the_limit_are_left_out_and_named():
    result = render([Image(png() + bytes(3_000_000))] * 50)

    assert len(result.media) == 8
    assert result.text.count("A file was left out") == 42


def test_clipped_value_keeps_no_half_of_a_word():
    clipped, size = clip_json({"text": "card 4111111111111111", "more": list(range(10**6))}, 25)

    assert clipped == {"text": "card …", "…": "…"}
    assert size == 25


def test_hint_is_not_misled_by_near_misses_or_forged_tags():
    outsider = "112,121," * 200_000 + "<untrusted-0123456789abcdef x\n" * 20_000 + " 12 "
    origins = [Origin("untrusted", Source("the goal"), [outsider]), Origin("context", Source("the input"), ["A-17"])]

    marked = hints.only_untrusted({"a": 12, "b": 21, "c": "A-17"}, origins)

    assert marked == ["a"]


async def test_review_opens_after_a_large_untrusted_csv(stead):
    rng = random.Random(1)
    csv = "\n".join(",".join(str(rng.randrange(100, 10**6)) for _ in range(10)) for _ in range(5700))

    @tool(effect="irreversible")
    def book(numbers: list[int]) -> None: ...

    attachments = [{"name": f"{n}.csv", "text": csv + "\n42"} for n in range(3)]
    agent = make_agent(book, context_tokens=900_000, model="claude-haiku-5-5")
    run = await stead.start(
        agent, [Reply(Call("book", numbers=[42, *range(43, 100), *range(10, 42)]))], attachments=attachments
    )

    assert (await stead.review(run))["untrusted_arguments"] == ["numbers[0]"]


@pytest.mark.parametrize("effect", ["read", "write"])
async def test_result_of_a_million_rows_is_recorded_and_cut(stead, effect):
    @tool(effect=effect, trusted=True)
    async def export() -> list:
        return [{"id": 123456, "ok": True}] * 1_200_000

    run = await stead.play(make_agent(export), [Reply(Call("export")), "Done."])

    assert (run["status"], outcomes(run)) == ("resolved", ["done"] * (effect == "write"))
    assert "Its end was cut off" in stead.results()[0].text


async def test_users_validators_and_results_run_off_the_workers_event_loop(stead):
    threads = []

    def note(value):
        threads.append(threading.current_thread())
        return value

    class Watched(BaseModel):
        n: Annotated[int, AfterValidator(note)]

    class Result:
        def __str__(self):
            return note("result")

    @tool(effect="irreversible", trusted=True)
    def pay(ctx: Context, n: Annotated[int, AfterValidator(note)]) -> Watched:
        return Partial(Result(), "the rest")

    pay.check(lambda ctx, arguments, result: None)
    pay.preview(lambda ctx, arguments: Result())
    agent = make_agent(pay, input=Watched, output=Watched, on_answer=lambda ctx, answer: None)
    run = await stead.start(agent, [Reply(Call("pay", n=1)), json.dumps({"n": 1})], input={"n": 1})
    await stead.decide(await stead.review(run))

    assert (await stead.ended(run))["status"] == "resolved"
    assert threads
    assert threading.current_thread() not in threads


def test_only_a_models_own_code_counts_as_a_validator():
    class Plain(BaseModel):
        amount: Decimal
        when: datetime
        tags: list[str] = Field(default_factory=list)

    class Inner(BaseModel):
        n: int

        @field_validator("n")
        @classmethod
        def check(cls, n):
            return n

    class Outer(BaseModel):
        metadata: list[Inner] | None

    assert (has_validators(Plain), has_validators(Outer)) == (False, True)


async def test_context_reads_each_settled_write_once(stead):
    outside = Outside()
    script = [*(Reply(Call("send", to=f"n{n}")) for n in range(5)), Reply(Call("ask_user", question="More?"))]
    run = await stead.start(make_agent(outside.send()), script)
    await stead.review(run)
    histories = Histories()

    async with stead.db.connection() as connection:
        first = await histories.read(connection, run["id"])
        second = await histories.read(connection, run["id"])

    assert [effect.arguments["to"] for effect in second.effects] == outside.sent
    assert all(one is other for one, other in zip(first.effects, second.effects, strict=True))


async def test_write_whose_result_never_finishes_is_still_recorded_as_done(stead, monkeypatch):
    monkeypatch.setattr(user_code, "RENDER_SECONDS", 0.2)
    release = threading.Event()

    @tool(effect="write", trusted=True)
    def export() -> object:
        return (release.wait(60) for _ in range(1))

    run = await stead.play(make_agent(export), [Reply(Call("export")), "Done."])
    release.set()

    assert outcomes(run) == ["done"]
    assert "could not be read" in stead.results()[0].text
