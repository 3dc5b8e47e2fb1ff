import os
import socket

import pytest

from stead.core.errors import SteadError
from stead.local import ports


def test_reserved_port_is_free_to_serve_on_but_never_given_out_again(monkeypatch):
    port = ports.reserve()
    assert ports.is_free(port)
    monkeypatch.setattr(ports, "_CANDIDATES", [port] * 200)
    with pytest.raises(SteadError, match="no free port"):
        ports.reserve()


def test_taken_port_names_its_holder_and_the_flag():
    port = ports.reserve()
    with socket.create_server(("127.0.0.1", port)), pytest.raises(SteadError, match=rf"pid {os.getpid()}\b.*--port"):
        ports.require_free(port, "the API", "--port")


@pytest.mark.parametrize("port", [-1, 0, 65536])
def test_impossible_port_is_refused(port):
    with pytest.raises(SteadError, match="between 1 and 65535"):
        ports.require_free(port, "the API")
