"""Runs each of the suite's sign-in scenarios as a real run: a worker asks, and a browser follows the review's link."""

import argparse
import asyncio
import json
import secrets
import shlex
import socket
import sys
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Any

import httpx2
import yaml

from benchmarks.rig import service
from stead import MCP, Budget
from stead.testing import Call, Reply, Request
from tests.harness import ENDED, Harness, make_agent, unique

HERE = Path(__file__).parent
REVISIONS = ("2025-11-25", "2026-07-28")
CLIENT_METADATA_URL = "https://conformance-test.local/client-metadata.json"
"""The suite expects this as the client's id. Nobody fetches it."""
TOOL = "test-tool"
MOST_SIGN_INS = 10
BROKEN = "The harness failed:"


def resolve_only_loopback() -> None:
    """Some scenarios name outside hosts that a client must not trust. Even one that did could not reach them."""
    look_up = socket.getaddrinfo

    def loopback_only(host: Any, *arguments: Any, **options: Any) -> Any:
        if host not in ("localhost", "127.0.0.1", b"localhost", b"127.0.0.1"):
            raise socket.gaierror(f"{host!r} is not loopback")
        return look_up("127.0.0.1", *arguments, **options)

    socket.getaddrinfo = loopback_only


def call_the_tool(request: Request) -> Reply | str:
    return Reply(Call(TOOL)) if TOOL in request.tools and not request.results else "Done."


async def settings_for(scenario: dict[str, Any]) -> dict[str, Any]:
    """What an operator would write for this server. The suite's provider is on another port of loopback."""
    settings: dict[str, Any] = {"allow": ["127.0.0.1"]}
    if scenario["name"] == "auth/basic-cimd":
        settings["client_metadata_url"] = CLIENT_METADATA_URL
    if scenario["name"] == "auth/pre-registration":
        settings |= {name: scenario["context"][name] for name in ("client_id", "client_secret")}
        # An operator knows where they registered. The scenario does not say, so it is looked up.
        async with httpx2.AsyncClient(trust_env=False) as http:
            metadata = await http.get(httpx2.URL(scenario["url"]).join("/.well-known/oauth-protected-resource/mcp"))
        settings["issuer"] = metadata.json()["authorization_servers"][0]
    return settings


async def play(stead: Harness, scenario: dict[str, Any]) -> str:
    """Run an agent of the scenario's server to its end. Returns why its tool gave no result, if it did not."""
    server = MCP(
        url=scenario["url"], oauth=await settings_for(scenario), options={TOOL: {"effect": "read", "outbound": False}}
    )
    agent = make_agent(server, budget=Budget(seconds=20))
    await stead.serve(agent, public_url=stead.url)
    run = await stead.submit(agent, user=unique("user"))
    problems = []
    async with httpx2.AsyncClient(follow_redirects=True, trust_env=False) as browser:
        sign_ins = 0
        while (run := await stead.run(run, wait=1))["status"] not in ENDED:
            for review in run["reviews"]:
                sign_ins += 1
                page = await browser.get(review["link"])
                if page.is_error or sign_ins > MOST_SIGN_INS:
                    problems.append(page.text.partition("<p>")[2].partition("</p>")[0])
                    await stead.decide(review, "reject")
    problems += [event["why"] for event in await stead.events(run, "tools_withheld")]
    problems += [event["result"] for event in await stead.events(run, "tool_result") if event.get("error")]
    await stead.stop_workers()
    return " ".join(filter(None, [*problems, run["detail"]]))


async def take_scenario(stead: Harness, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        writer.write((await play(stead, json.loads(await reader.readline()))).encode())
    except Exception as error:
        writer.write(f"{BROKEN} {error!r}".encode())
    writer.close()


async def judge(node: str, suite: Path, port: int, revision: str, name: str) -> tuple[bool, Counter[str], list[str]]:
    """Whether the suite passes a scenario, its checks by status, and what it or Stead found wrong."""
    client = shlex.join([sys.executable, str(HERE / "relay.py"), str(port)])
    with tempfile.TemporaryDirectory() as folder:
        process = await asyncio.create_subprocess_exec(
            *(node, "--require", HERE / "loopback.cjs", suite / "dist/index.js", "client", "--command", client),
            *("--scenario", name, "--spec-version", revision, "--output-dir", folder),
            "--force",  # Or else it skips the extensions' scenarios, which belong to no revision.
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
        )
        printed, _ = await process.communicate()
        return process.returncode == 0, *read_results(Path(folder), printed.decode())


def read_results(folder: Path, printed: str) -> tuple[Counter[str], list[str]]:
    checks = [check for path in folder.rglob("checks.json") for check in json.loads(path.read_text())]
    if not checks:
        return Counter(), [printed[-500:]]
    notes = [
        f"{check['status']} {check['id']}: {check.get('errorMessage') or check['description']}"
        for check in checks
        if check["status"] in ("FAILURE", "WARNING")
    ]
    notes += [f"Stead: {said}" for path in folder.rglob("stderr.txt") if (said := path.read_text().strip())]
    return Counter(check["status"] for check in checks if check["status"] != "INFO"), notes


def scenarios(suite: Path, revision: str, *, optional: bool) -> list[str]:
    listed = yaml.safe_load((suite / f"requirements/{revision}.yaml").read_text())
    names = listed["client"]
    if optional:
        names = [each["scenario"] for each in listed["not_scored"] if each["leg"] == "client"]
    return [name for name in names if name.startswith("auth/")]


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where npm has installed @modelcontextprotocol/conformance")
    parser.add_argument("--node", default="node", help="Node 22 or newer")
    parser.add_argument("--revision", choices=REVISIONS, help="by default, both")
    parser.add_argument("--optional", action="store_true", help="the scenarios that no revision requires")
    parser.add_argument("--only", default="", help="a part of a scenario's name")
    given = parser.parse_args()
    suite = given.folder / "node_modules/@modelcontextprotocol/conformance"
    resolve_only_loopback()
    async with service(encryption_key=secrets.token_hex(32)) as stead:
        stead.model.script(call_the_tool)
        async with await asyncio.start_server(partial(take_scenario, stead), "127.0.0.1", 0) as relay:
            port = relay.sockets[0].getsockname()[1]
            for revision in [given.revision] if given.revision else REVISIONS:
                names = [name for name in scenarios(suite, revision, optional=given.optional) if given.only in name]
                passes = 0
                total: Counter[str] = Counter()
                for name in names:
                    passed, counts, notes = await judge(given.node, suite, port, revision, name)
                    passed &= BROKEN not in "".join(notes)  # A client that does nothing passes some scenarios.
                    passed &= counts["SUCCESS"] > 0
                    passes += passed
                    total += counts
                    print(f"{'pass' if passed else 'FAIL'} {name}", *notes, sep="\n    ", flush=True)
                print(f"{revision}: {passes} of {len(names)} scenarios pass. Checks: {dict(total)}", flush=True)


asyncio.run(main())
