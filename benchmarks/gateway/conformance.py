"""Runs the official conformance suite against a gateway, once for each generation of the protocol."""

import http.client
import json
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from chaos.cluster import Cluster, start

REVISIONS = ("2025-11-25", "2026-07-28")


def run(cluster: Cluster, node_folder: Path) -> None:
    start(cluster.worker("benchmarks.gateway.conformance_gateway", ""))
    with _adding_the_key(cluster) as url:
        for revision in REVISIONS:
            results = cluster.home / revision
            suite = ["node", node_folder / "node_modules/.bin/conformance", "server", "--url", f"{url}/mcp/fixtures"]
            command = [*suite, "--requirements", revision, "--output-dir", results]
            finished = subprocess.run(command, cwd=cluster.home, capture_output=True, text=True, timeout=600)
            if not results.exists():
                raise SystemExit(f"The suite did not run: {finished.stderr[-1000:]}")
            _report(revision, results)


def _report(revision: str, results: Path) -> None:
    passed = []
    for path in sorted(results.glob("*/checks.json")):
        scenario = path.parent.name.removeprefix("server-").rsplit("-", 6)[0]
        checks = json.loads(path.read_text())
        problems = [check for check in checks if check["status"] in ("FAILURE", "WARNING")]
        succeeded = sum(check["status"] == "SUCCESS" for check in checks)
        if not problems:
            passed.append(f"{scenario} ({succeeded})")
            continue
        print(f"{revision} {scenario}: {succeeded} checks passed")
        for check in problems:
            print(f"  {check['status']} {check['id']}: {' '.join(check.get('errorMessage', '').split())[:200]}")
    print(f"{revision}: {len(passed)} scenarios had no failure or warning: {', '.join(passed)}\n")


@contextmanager
def _adding_the_key(cluster: Cluster) -> Iterator[str]:
    """The suite cannot send a key, so a relay on loopback adds one. It passes every other header on, Host included."""

    class Relay(BaseHTTPRequestHandler):
        def relay(self) -> None:
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            api = http.client.HTTPConnection("127.0.0.1", cluster.api.port, timeout=60)
            api.putrequest(self.command, self.path, skip_host=True, skip_accept_encoding=True)
            for name, value in [*self.headers.items(), ("Authorization", f"Bearer {cluster.key}")]:
                api.putheader(name, value)
            api.endheaders(body)
            answer = api.getresponse()
            with suppress(ConnectionError):
                self.send_response_only(answer.status)
                for name, value in answer.getheaders():
                    if name.lower() not in ("connection", "transfer-encoding"):
                        self.send_header(name, value)
                self.end_headers()
                self.wfile.write(answer.read())
            api.close()

        do_GET = do_POST = do_DELETE = relay

        def log_message(self, *_: Any) -> None:
            return

    with ThreadingHTTPServer(("127.0.0.1", 0), Relay) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
