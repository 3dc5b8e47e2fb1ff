"""Against llama.cpp's real server. Opt in with LLAMA_CPP_GGUF, the GGUF file of a chat model that calls tools."""

import dataclasses
import os
import re
import subprocess
from pathlib import Path

import pytest

from stead import Budget, Model
from stead.local import ports
from stead.local.programs import fetch
from stead.model.messages_api import MessagesModel
from stead.worker.serve import serving
from tests.harness import eventually, make_agent, unique

GGUF = os.environ.get("LLAMA_CPP_GGUF")
ANSWER_AT_ONCE = "Answer questions from your own knowledge, in one plain word. Never call a function."

pytestmark = pytest.mark.skipif(not GGUF, reason="Set LLAMA_CPP_GGUF to a chat model's GGUF file to run this.")


@pytest.fixture
async def llama_url(tmp_path):
    program = fetch("llama.cpp", ["llama.cpp * cpu*"] if os.uname().sysname == "Linux" else ["llama.cpp"])
    port, log = ports.reserve(), tmp_path / "llama.log"
    command = [program / "bin/llama-server", "--model", GGUF, "--host", ports.HOST, "--port", str(port), "--jinja"]
    command += ["--ctx-size", "4096", "--temp", "0", "--parallel", "1"]
    command += ["--threads", os.environ.get("LLAMA_CPP_THREADS", "1")]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        try:
            await eventually(lambda: server.poll() is not None or ports.answers(port, "/health"), 120)
            assert server.poll() is None, log.read_text()
            yield f"http://{ports.HOST}:{port}"
        finally:
            server.kill()


@pytest.mark.timeout(600)
async def test_conversation_completes_and_an_overflow_is_recognized(stead, llama_url):
    llama = MessagesModel(api_key="any", base_url=llama_url)  # The default endpoint, as ANTHROPIC_BASE_URL sets it.
    agent = make_agent(model="local", budget=Budget(usd=None), max_tokens=300, instructions=ANSWER_AT_ONCE)
    async with serving([agent], stead.queue, stead.settings, temporal=stead.temporal, model=llama):
        first = await stead.ended(await stead.submit(agent, "What is the capital of France?"), 200)
        second = await stead.ended(await stead.post(f"runs/{first['id']}/messages", text="And of Italy?"), 200)
        too_long = await stead.ended(await stead.submit(agent, "word " * 6000))
    await llama.close()

    for run in (first, second):
        assert run["status"] == "resolved", run["detail"]
        assert run["output"].strip()
        assert run["usage"]["input_tokens"] > 0 and run["usage"]["output_tokens"] > 0
    assert "cannot be made to fit" in too_long["detail"]


def readme_agent(approval, model):
    """The README's agent as it stands there, on the local model and with the time that a CPU needs."""
    code = re.search(r"```python\n(.*?)```", (Path(__file__).parents[2] / "README.md").read_text(), re.DOTALL)[1]
    names = {}
    exec(code.replace("@tool(", f"@tool(approval={approval!r}, "), names)
    budget = Budget(steps=20, usd=None, seconds=800)
    return dataclasses.replace(names["support"], name=unique("support"), model=model, budget=budget, max_tokens=300)


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("api", "approval"), [("messages", "auto"), ("messages", "never"), ("responses", "never"), ("chat", "never")]
)
async def test_readme_agent_ends_with_exactly_one_refund(stead, llama_url, api, approval):
    agent = readme_agent(approval, Model("local", api=api, base_url=f"{llama_url}/v1"))

    async def review_until_it_ends():
        now = await stead.run(run, wait=5)
        for review in now["reviews"]:
            assert review["kind"] == "call", review
            is_repeat = any("already succeeded" in warning for warning in review["warnings"])
            await stead.decide(review, "reject" if is_repeat else "approve")
        return now["ended_at"] and now

    await stead.serve(agent)
    run = await stead.submit(agent, "Refund $20 on order A-17")
    run = await eventually(review_until_it_ends, 850)

    for event in await stead.events(run):
        print(event["type"], {name: event[name] for name in ("text", "arguments", "verdict") if event.get(name)})
    assert [(effect["tool"], effect["outcome"]) for effect in run["effects"]] == [("refund", "done")]
    assert len(await stead.events(run, "attempt")) == 1
    assert (run["status"], run["reason"]) == ("resolved", None)
