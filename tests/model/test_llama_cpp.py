"""Against llama.cpp's real server. Opt in with LLAMA_CPP_GGUF=/path/to/a/chat/model.gguf."""

import os
import subprocess

import pytest

from stead import Budget
from stead.local import ports
from stead.local.programs import fetch
from stead.model.client import Model
from stead.worker.serve import serving
from tests.harness import eventually, make_agent
from tests.scripts import look

GGUF = os.environ.get("LLAMA_CPP_GGUF")

pytestmark = pytest.mark.skipif(not GGUF, reason="Set LLAMA_CPP_GGUF to a chat model's GGUF file to run this.")


@pytest.fixture
async def llama(tmp_path):
    program = fetch("llama.cpp", ["llama.cpp * cpu*"] if os.uname().sysname == "Linux" else ["llama.cpp"])
    port, log = ports.reserve(), tmp_path / "llama.log"
    command = [program / "bin/llama-server", "--model", GGUF, "--host", ports.HOST, "--port", str(port), "--jinja"]
    command += ["--ctx-size", "4096", "--temp", "0", "--threads", "1"]
    with log.open("w") as output, subprocess.Popen(command, stdout=output, stderr=output) as server:
        model = Model(api_key="any", base_url=f"http://{ports.HOST}:{port}")
        try:
            await eventually(lambda: server.poll() is not None or ports.answers(port, "/health"), 120)
            assert server.poll() is None, log.read_text()
            yield model
        finally:
            await model.close()
            server.kill()


async def test_conversation_completes_and_an_overflow_is_recognized(stead, llama):
    agent = make_agent(look, model="local", budget=Budget(usd=None), max_tokens=300, instructions="Answer in one word.")
    async with serving([agent], stead.queue, stead.settings, temporal=stead.temporal, model=llama):
        first = await stead.ended(await stead.submit(agent, "What is the capital of France?"), 200)
        second = await stead.ended(await stead.post(f"runs/{first['id']}/messages", text="And of Italy?"), 200)
        too_long = await stead.ended(await stead.submit(agent, "word " * 6000))

    for run in (first, second):
        assert run["status"] == "resolved", run["detail"]
        assert run["output"].strip()
        assert run["usage"]["input_tokens"] > 0 and run["usage"]["output_tokens"] > 0
    assert "cannot be made to fit" in too_long["detail"]
