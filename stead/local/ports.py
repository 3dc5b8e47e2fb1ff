"""Loopback ports: choosing them, checking them, and asking whether a server answers."""

import errno
import http.client
import random
import socket
from contextlib import closing, suppress

import psutil

from stead.core.errors import SteadError

HOST = "127.0.0.1"

# Below the ephemeral ranges of Linux and macOS, so no outgoing connection takes a port while its server restarts.
_CANDIDATES = range(10_000, 32_000)
_random = random.SystemRandom()


def reserve() -> int:
    """A free port, which no other call in any process returns for as long as this process lives."""
    for port in _random.sample(_CANDIDATES, 200):
        # The claim is the UDP port of the same number: it leaves TCP free, and the kernel drops it when we die.
        with socket.socket(type=socket.SOCK_DGRAM) as claim, suppress(OSError):
            claim.bind((HOST, port))
            _bind(port)
            claim.detach()
            return port
    raise SteadError(f"Found no free port on {HOST}. Check that the loopback interface is up.")


def is_free(port: int) -> bool:
    try:
        _bind(port)
    except (OSError, OverflowError):
        return False
    return True


def require_free(port: int, purpose: str, flag: str | None = None) -> None:
    """Raise an error that says why `port` cannot be used, if it cannot."""
    choose = "choose another port"
    if flag:
        choose += f" with {flag}"
    if not 0 < port < 65536:
        raise SteadError(f"Port {port}, for {purpose}, is not between 1 and 65535: {choose}.")
    try:
        _bind(port)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise SteadError(
                f"Port {port}, for {purpose}, is in use by {_holder(port)}. Stop it, or {choose}."
            ) from None
        raise SteadError(f"Port {port}, for {purpose}, cannot be opened ({error.strerror}): {choose}.") from None


def answers(port: int, path: str) -> bool:
    """Whether a GET of `path` gives 200. Proxy settings do not apply."""
    try:
        with closing(http.client.HTTPConnection(HOST, port, timeout=3)) as connection:
            connection.request("GET", path)
            with connection.getresponse() as response:
                response.read()
                return response.status == 200
    except (OSError, http.client.HTTPException):
        return False


def _bind(port: int) -> None:
    with socket.socket() as probe:
        # The servers set this too, so connections that linger from the last run do not count.
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        probe.bind((HOST, port))


def _holder(port: int) -> str:
    with suppress(psutil.Error, OSError):
        for found in psutil.net_connections("tcp"):
            if found.status == psutil.CONN_LISTEN and found.laddr and found.laddr.port == port and found.pid:
                return f"{psutil.Process(found.pid).name()} (pid {found.pid})"
    return "another program"
