"""The shop as an outside service. It stops no repeats, so a write that Stead sent twice would show in its log."""

import copy
import json
import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self

from benchmarks.retail.shop import Json, Refusal, Shop


@dataclass(frozen=True)
class Receipt:
    key: str
    tool: str
    arguments: Json
    answer: Json


class Backend:
    """`POST /call` runs a tool on one task's shop. `POST /receipt` finds the answer that a write was given."""

    def __init__(self, fresh: Json) -> None:
        self.shops: dict[str, Shop] = defaultdict(lambda: Shop(fresh))
        self.receipts: dict[str, list[Receipt]] = defaultdict(list)
        self.trap: Callable[[int, bool], bool] = lambda pid, committed: False
        """Asked before and after each write, with the caller's process id. True means that it killed the caller."""
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        routes = {"/call": self._call, "/receipt": self._receipt}

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self) -> None:
                with suppress(ConnectionError, json.JSONDecodeError):  # The caller was killed in mid-request.
                    answer = routes[self.path](**json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                    self.send_response(200)
                    self.end_headers()
                    self.wfile.write(json.dumps(answer).encode())

            def log_message(self, *_: object) -> None:
                return

        class Server(ThreadingHTTPServer):
            request_queue_size = 256

        self._server = Server(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    def _call(self, task: str, tool: str, arguments: Json, key: str | None, pid: int) -> Json | None:
        if key and self.trap(pid, False):
            return None
        with self._lock:
            try:
                answer = {"result": copy.deepcopy(getattr(self.shops[task], tool)(**arguments))}
            except Refusal as refusal:
                answer = {"error": str(refusal)}
            if key:
                self.receipts[task].append(Receipt(key, tool, arguments, answer))
        if key:
            self.trap(pid, True)
        return answer

    def _receipt(self, task: str, key: str) -> Json | None:
        with self._lock:
            return next((receipt.answer for receipt in self.receipts[task] if receipt.key == key), None)
