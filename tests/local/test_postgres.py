import os
import subprocess

import asyncpg
import psutil
import pytest

from stead.core.errors import SteadError
from stead.local import account, processes
from stead.local.postgres import Postgres

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root has to change user")


@pytest.fixture(scope="module")
def postgres(tmp_path_factory):
    with Postgres(tmp_path_factory.mktemp("postgres") / ("it's a long path " * 8).strip()) as server:
        yield server


async def value(url, sql):
    connection = await asyncpg.connect(url)
    try:
        return await connection.fetchval(sql)
    finally:
        await connection.close()


def forbid(programs, folder, monkeypatch):
    for name in programs:
        (folder / name).write_text("#!/bin/sh\nexit 1\n")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")


async def test_serves_unicode_and_vectors(postgres):
    await value(postgres.url, "CREATE EXTENSION vector")
    assert await value(postgres.url, "SELECT '[0,3]'::vector <-> '[4,0]'") == 5
    assert await value(postgres.url, "SELECT upper('é')") == "É"
    assert await value(postgres.url, "SHOW max_connections") == "300"


async def test_is_reached_only_on_loopback_with_the_password(postgres):
    assert await value(postgres.url, "SHOW listen_addresses") == "127.0.0.1"
    assert await value(postgres.url, "SHOW unix_socket_directories") == ""
    assert (postgres.directory / "password").stat().st_mode & 0o777 == 0o600
    with pytest.raises(asyncpg.InvalidPasswordError):
        await value(f"postgresql://stead:wrong@127.0.0.1:{postgres.port}/stead", "SELECT 1")


async def test_data_survives_a_kill_even_when_a_stranger_has_the_old_pid(postgres):
    url = postgres.url
    await value(url, "CREATE TABLE kept AS SELECT 7 AS n")
    backends = psutil.Process(postgres.pid).children()
    postgres.kill()
    assert backends
    assert not any(map(processes.is_alive, backends))

    lock = postgres.directory / "data/postmaster.pid"
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as stranger:
        lock.write_text(f"{stranger.pid}\n" + lock.read_text().partition("\n")[2])
        postgres.start()
        assert stranger.poll() is None
    assert await value(url, "SELECT n FROM kept") == 7


async def test_second_server_on_the_same_data_is_refused(postgres):
    with pytest.raises(SteadError, match="already running"):
        Postgres(postgres.directory).start()
    assert await value(postgres.url, "SELECT 1") == 1


def test_data_on_disk_fixes_the_major_version(tmp_path, monkeypatch):
    def refuse(name, specs):
        raise SteadError(specs[0])

    monkeypatch.setattr("stead.local.programs.fetch", refuse)
    (tmp_path / "data").mkdir()
    (tmp_path / "data/PG_VERSION").write_text("17\n")
    with pytest.raises(SteadError, match="postgresql=17"):
        Postgres(tmp_path).start()


@as_root
async def test_root_without_user_namespaces_runs_it_as_nobody(tmp_path, monkeypatch):
    forbid(["unshare"], tmp_path, monkeypatch)
    try:
        account.choose()
    except SteadError:
        pytest.skip("setpriv cannot change user here")
    with Postgres(tmp_path / "postgres") as server:
        assert psutil.Process(server.pid).uids().real == 65534
        await value(server.url, "CREATE EXTENSION vector")


@as_root
def test_root_with_no_way_to_change_user_is_told_what_to_do(tmp_path, monkeypatch):
    forbid(["unshare", "setpriv"], tmp_path, monkeypatch)
    with pytest.raises(SteadError, match="Run Stead as an ordinary user"):
        Postgres(tmp_path / "postgres").start()
