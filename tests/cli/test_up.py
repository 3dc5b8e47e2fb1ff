"""`stead up` and `stead demo`, as a newcomer runs them."""

import asyncio
import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import httpx2
import psutil
import pytest

from stead.local import ports
from stead.local.state import read_env
from stead.testing import Call, FakeModel, Reply
from tests.harness import eventually
from tests.reader import free_temporal_port

ROOT = Path(__file__).parents[2]
OLD_WORKER = ".stead/worker-1.process"


def sign_in(link):
    url, _, token = link.strip().partition("/#/sign-in/")
    return httpx2.post(f"{url}/console/session", headers={"Authorization": f"Link {token}", "Origin": url}).status_code


@pytest.mark.slow
async def test_readmes_agent_survives_a_killed_stack_and_a_reload_and_then_stops_cleanly(cli, tmp_path):
    (agents := tmp_path / "agents.py").write_text(
        re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[0]
    )
    command = [sys.executable, "-m", "stead", "up", "agents.py", "--port", str(ports.reserve())]
    command += ["--temporal-port", str(free_temporal_port()), "--reload"]
    refund = {"tool": "refund", "arguments": {"order_id": "A-17", "amount": 20}}
    (tmp_path / "cases.yaml").write_text(json.dumps({"name": "a", "goal": "Refund $20", "replies": {"calls": refund}}))
    started, said = [], tmp_path / "said.txt"

    async def up(model, *options):
        env = cli.env | {
            "ANTHROPIC_API_KEY": "test",
            "ANTHROPIC_BASE_URL": model.url,
            "TEMPORAL_API_KEY": "for another",
        }
        with said.open("w") as output:
            started.append(subprocess.Popen([*command, *options], cwd=tmp_path, env=env, stdout=output, stderr=output))
        await eventually(lambda: started[-1].poll() is not None or read_env(tmp_path / ".stead"), 150)
        assert started[-1].poll() is None, said.read_text()
        return psutil.Process(started[-1].pid).children(recursive=True)

    with FakeModel() as model:
        model.script([Reply(Call("refund", order_id="A-17", amount=20)), "Refunded."])
        try:
            children = await up(model, "--scripted", "cases.yaml")
            run_id = (await cli("run", "support", "Refund $20 on order A-17", "--detach")).strip()

            async def waits():
                return json.loads(await cli("reviews", "--json"))

            await eventually(waits)
            assert model.requests == []
            started[0].kill()
            started[0].wait()
            children += await up(model)
            printed = await eventually(lambda: re.search(r"Console +(\S+)\n", said.read_text()))
            assert [sign_in(link) for link in (printed[1], printed[1], await cli("console"))] == [201, 401, 201]

            agents.write_text(agents.read_text().replace("Refunded under", "Paid back under"))
            await eventually(lambda: "Reloaded." in said.read_text() and not (tmp_path / OLD_WORKER).exists(), 150)
            await cli("approve", run_id)
            run = json.loads(await cli("show", run_id, "--follow", "--json"))
        finally:
            for process in started:
                process.send_signal(signal.SIGTERM)
                await asyncio.to_thread(process.wait)

    assert (run["status"], [effect["outcome"] for effect in run["effects"]]) == ("resolved", ["done"])
    assert "Paid back under" in model.requests[-1].results[0].text
    assert started[1].returncode == 0
    assert [child for child in children if child.is_running() and child.status() != psutil.STATUS_ZOMBIE] == []


@pytest.mark.slow
async def test_demo_runs_from_a_built_wheel(cli, wheel):
    shown = await cli("demo", PYTHONPATH=wheel)

    for words in ("a scripted model stands in", "kill -9", "attempt 2 at refund", "approve, by demo", ": resolved"):
        assert words in shown
    assert re.findall(r"^refund +A-17 +(\S+)", shown, re.MULTILINE) == ["$12.00", "$120.00"]
