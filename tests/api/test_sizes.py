"""What a caller sends costs time and memory in proportion, and is worked on away from the event loop."""

import json
import threading
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from stead.api import parsing
from stead.core.errors import Refused
from stead.core.schema import complaints
from stead.core.text import json_problem
from stead.runs.requests import Attachment
from tests.harness import make_agent

LONG_KEY = {"k" * 20_000: [1] * 50_000}
TRICKY_TEXT = st.text(',[{"\\a')


class Figures(BaseModel):
    figures: list[int]


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_long_key_over_many_values_is_not_copied_for_each():
    assert peak_bytes(lambda: json_problem(LONG_KEY)) < 100_000


@pytest.mark.parametrize(
    ("value", "problem"),
    [
        (LONG_KEY, None),
        ("\x00", "the value holds a NUL character"),
        ({"a": [1, {"b": float("nan")}]}, "a[1].b is not a finite number"),
        ([{"\ud800": 1}], "[0].\\ud800 holds a lone surrogate"),
        ({"k" * 20_000: [float("inf")]}, f"{'k' * 79}… is not a finite number"),
        (json.loads("[" * 65 + "]" * 65), None),
        (json.loads("[" * 66 + "]" * 66), f"{('[0]' * 27)[:79]}… is nested more than 64 levels deep"),
    ],
    ids=range(7),
)
def test_flaw_is_named_by_its_path(value, problem):
    assert json_problem(value) == problem


def test_errors_of_a_long_list_are_not_all_collected():
    numbers = [1] * 100_000

    assert complaints({"items": {"type": "string"}}, numbers).endswith("and many more")
    assert peak_bytes(lambda: complaints({"items": {"type": "string"}}, numbers)) < 2_000_000


@given(st.lists(TRICKY_TEXT, max_size=8), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_only_values_count_towards_the_limit_and_not_what_strings_hold(texts, encoding):
    body = json.dumps(texts).encode(encoding)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parsing, "MAX_VALUES", 4)
        if len(texts) <= 4:
            assert parsing.parse_body(body) == texts
        else:
            with pytest.raises(Refused, match="at most 4 JSON values"):
                parsing.parse_body(body)


def test_millions_of_values_are_refused_without_being_parsed():
    body = b"[%b[]]" % (b"[]," * 3_000_000)

    def parse():
        with pytest.raises(Refused, match="250,000 JSON values"):
            parsing.parse_body(body)

    assert peak_bytes(parse) < 3 * len(body)


def test_only_free_form_objects_may_have_many_fields():
    wide = dict.fromkeys(map(str, range(101)), 1)

    assert parsing.parse_body(json.dumps({"input": wide, "arguments": wide}).encode())["input"] == wide
    for body in (wide, {"budget": wide}, {"attachments": [wide]}):
        with pytest.raises(Refused, match="at most 100 fields"):
            parsing.parse_body(json.dumps(body).encode())


async def test_input_is_taken_up_to_its_limit_and_refused_past_it(stead):
    agent = make_agent()
    run = await stead.start(agent, ["Done."], input=LONG_KEY)

    assert run["input"] == LONG_KEY
    assert (await stead.submit(agent, input=[1] * 199_999))["input"] == [1] * 199_999
    assert "400,000 characters" in (await stead.submit(agent, input=[1] * 200_000, expect=422))["detail"]
    body = b'{"agent": "a", "goal": "g", "input": [%b1]}' % (b"1," * 4_900_000)
    assert (await stead.http.post("/v1/runs", content=body)).status_code == 413


async def test_submission_is_parsed_and_checked_once_and_off_the_loop(stead, monkeypatch):
    agent = make_agent(input=Figures)
    stead.model.script(["Done."])
    await stead.serve(agent)
    threads = []

    def watch(name, function):
        def watched(*arguments):
            threads.append(threading.current_thread().name.partition("_")[0])
            return function(*arguments)

        monkeypatch.setattr(name, watched)

    watch("stead.api.parsing.json_problem", json_problem)
    watch("stead.runs.requests.Attachment._read", Attachment._read)
    watch("stead.runs.submitting.complaints", complaints)

    await stead.submit(agent, input={"figures": [1]}, attachments=[{"text": "A note."}])

    assert threads == ["stead-work"] * 3


async def test_repeated_submission_gets_its_run_although_the_agent_is_gone(stead):
    agent = make_agent()
    run = await stead.play(agent, ["Done."], headers={"Idempotency-Key": agent.name})
    await stead.stop_workers()
    await stead.sql("DELETE FROM agents WHERE name = $1", agent.name)

    assert (await stead.submit(agent, headers={"Idempotency-Key": agent.name}))["id"] == run["id"]
    await stead.submit(agent, headers={"Idempotency-Key": f"{agent.name}-2"}, expect=422)
    assert await stead.sql("SELECT FROM requests WHERE key = $1", f"{agent.name}-2") == []
