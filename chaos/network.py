"""The network between the workers and all that they call, as links through the proxy."""

import json
from collections.abc import Mapping
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from chaos.cluster import Process
from stead.local import ports


class Network:
    """Has a link to each of `servers`, by name. A server is given as a loopback URL, or as `host:port`."""

    def __init__(self, home: Path, servers: Mapping[str, str]) -> None:
        self._servers = servers
        self._routes = {link: (ports.reserve(), _port_of(address)) for link, address in servers.items()}
        self.proxy = Process("proxy", home, [json.dumps(self._routes)], {}, module="chaos.proxy")

    def __enter__(self) -> Self:
        self.proxy.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.proxy.kill()

    def address(self, link: str) -> str:
        """The server's address, changed to go through the proxy."""
        port, server_port = self._routes[link]
        return self._servers[link].replace(f"{ports.HOST}:{server_port}", f"{ports.HOST}:{port}")

    def cut(self, link: str) -> int:
        """Close the link's connections, and refuse new ones until `mend`. Returns how many were open."""
        return self._command(f"/cut/{link}")

    def mend(self, link: str) -> int:
        """Let connections through again. Returns how many were refused."""
        return self._command(f"/mend/{link}")

    def silence(self, link: str, seconds: float | None = None) -> int:
        """Leave the link's connections half-open, for good or for `seconds`, and return how many. New ones work."""
        if seconds is None:
            return self._command(f"/silence/{link}")
        return self._command(f"/silence/{link}/{seconds}")

    def _command(self, path: str) -> int:
        with closing(HTTPConnection(ports.HOST, self.proxy.port, timeout=30)) as connection:
            connection.request("GET", path)
            with connection.getresponse() as response:
                return int(response.read())


def _port_of(address: str) -> int:
    port = urlsplit("//" + address.rpartition("//")[2]).port
    assert port
    return port
