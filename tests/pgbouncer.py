"""A real PgBouncer in transaction mode, set up to lose all session state after each transaction."""

import os
import shutil
from urllib.parse import urlsplit

import pytest

from stead.local import account, ports
from stead.local.service import Service

PROGRAM = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
needs_pgbouncer = pytest.mark.skipif(not PROGRAM, reason="needs pgbouncer, as from apt")

CONFIG = """
[databases]
* = host={server.hostname} port={server.port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users.txt
pool_mode = transaction
default_pool_size = {size}
max_client_conn = 500
server_round_robin = 1
server_reset_query = DISCARD ALL
server_reset_query_always = 1
"""


class PgBouncer(Service):
    def __init__(self, folder, url, size=3):
        super().__init__("PgBouncer", folder / "pgbouncer.process", folder / "pgbouncer.log")
        server, self._folder, self._port = urlsplit(url), folder, ports.reserve()
        self.url = url.replace(f":{server.port}/", f":{self._port}/")
        (folder / "users.txt").write_text(f'"{server.username}" "{server.password}"\n')
        (folder / "pgbouncer.ini").write_text(CONFIG.format(server=server, port=self._port, size=size))

    def launch(self):
        self._spawn([*account.choose().wrapper, PROGRAM, "pgbouncer.ini"], os.environ, self._folder)

    def is_ready(self):
        return not ports.is_free(self._port)
