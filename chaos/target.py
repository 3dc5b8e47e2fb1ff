"""The outside service. Its own log, which Stead never sees, is the judge of what happened."""

import json
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, Self


@dataclass
class Visit:
    """One request to write. It is `committed` unless its key had been seen before."""

    token: str
    amount: int
    key: str | None
    pid: int
    began: float
    committed: bool = False
    ended: float | None = None
    callback_key: str | None = None
    callback_url: str | None = None
    """Where to say how a pending write came out."""


Trap = Callable[[Visit], None]


class Target:
    """`POST /write` commits and then answers. `POST /find` says whether a token was committed."""

    def __init__(self, log: Path) -> None:
        self.visits: list[Visit] = []
        self.traps: list[Trap] = []
        """Each is called between a write's commit and its answer."""
        self._path = log
        self._keys: set[str] = set()
        self._lock = threading.Lock()

    def commits(self, token: str | None = None) -> list[Visit]:
        return [visit for visit in list(self.visits) if visit.committed and token in (None, visit.token)]

    def __enter__(self) -> Self:
        target = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                with suppress(ConnectionError, json.JSONDecodeError):  # The caller was killed in mid-request.
                    body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))))
                    answer = target._write(**body) if self.path == "/write" else bool(target.commits(body["token"]))
                    self.send_response(200)
                    self.end_headers()
                    self.wfile.write(json.dumps(answer).encode())

            def log_message(self, *_: Any) -> None:
                return

        class Server(ThreadingHTTPServer):
            request_queue_size = 256

        self._server = Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def _write(self, token: str, amount: int, key: str | None, pid: int, seconds: float, **callback: Any) -> str:
        with self._lock, self._path.open("a") as log:
            visit = Visit(token, amount, key, pid, time.time(), committed=key not in self._keys, **callback)
            if key:
                self._keys.add(key)
            log.write(json.dumps(asdict(visit)) + "\n")
            self.visits.append(visit)
        for trap in list(self.traps):
            trap(visit)
        time.sleep(seconds)
        visit.ended = time.time()
        return f"receipt for {token}"
