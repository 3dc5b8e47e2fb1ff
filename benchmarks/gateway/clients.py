"""Other people's clients each make a gated write, and send it again while the API and the worker are killed."""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from chaos.cluster import Cluster, start
from chaos.target import Target
from stead import Client

HERE = Path(__file__).parent


def show(cluster: Cluster, node_folder: Path, python: Path) -> None:
    url = f"{cluster.api.url}/mcp/chaos"
    script = shutil.copy(HERE / "typescript_client.mjs", node_folder)
    commands = {
        "typescript-1": ["node", script, "1", url],
        "typescript-2": ["node", script, "2", url],
        "pydantic-ai": [python, "-I", HERE / "pydantic_ai_client.py", url],
    }
    with ExitStack() as held:
        target = held.enter_context(Target(cluster.home / "target.jsonl"))
        operator = held.enter_context(Client(cluster.api.url, cluster.key))
        worker = cluster.worker(
            "tests.faults.agents_behind_a_gateway", "", CHAOS_TARGET=target.url, CHAOS_TIMEOUT="200"
        )
        start(worker)
        key = operator.request("POST", "keys", body={"tenant": "default", "name": "caller", "roles": ["submit"]})["key"]
        callers = {}
        for name, command in commands.items():
            log = held.enter_context((cluster.home / f"{name}.log").open("w"))
            env = {**os.environ, "GATEWAY_KEY": key, "NO_PROXY": "127.0.0.1"}
            callers[name] = subprocess.Popen([*command, name], env=env, stdout=subprocess.PIPE, stderr=log)
            held.callback(callers[name].kill)

        _until(lambda: len(operator.items("reviews")) >= len(callers), "the reviews to open", cluster)
        cluster.api.kill()
        worker.kill()
        start(cluster.api, worker)

        answered = threading.Event()
        target.traps.append(lambda visit: answered.wait(120))
        for review in operator.items("reviews"):
            operator.decide(review["id"], "approve")
        _until(lambda: len(target.commits()) >= len(callers), "the writes to begin", cluster)
        cluster.api.kill()
        answered.set()
        start(cluster.api)

        sound = True
        for name, caller in callers.items():
            told = json.loads(caller.communicate(timeout=120)[0])
            reviews = [each for each in operator.items("reviews") if each["arguments"]["token"] == name]
            writes = [visit for visit in target.visits if visit.token == name]
            print(f"{name}: {len(reviews)} review, {len(writes)} write. The client reports {json.dumps(told)}")
            sound &= (len(reviews), len(writes), told["answer"]) == (1, 1, f"receipt for {name}") and told["broken"] > 0
    if not sound:
        sys.exit("A client did not lose its connection, or its call did not have one review and one write.")


def _until(holds: Callable[[], bool], what: str, cluster: Cluster) -> None:
    deadline = time.monotonic() + 90
    while not holds():
        if time.monotonic() > deadline:
            logs = [f"{path.name}: {path.read_text()[-500:]}" for path in sorted(cluster.home.glob("*.log"))]
            sys.exit("\n".join([f"Gave up waiting for {what}.", *logs]))
        time.sleep(0.1)
