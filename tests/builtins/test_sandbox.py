"""Code in the real sandbox. Every load here is bounded, so that it ends by itself even if a limit does not hold."""

import asyncio
import errno
import functools
import sys
from pathlib import Path

import psutil
import pytest
import uvloop

from stead import ToolError
from stead.builtins import Sandbox
from stead.local.processes import is_alive
from stead.sandbox import GVisor, Limits, bubblewrap, running
from stead.sandbox.isolation import Confinement, installation
from tests.harness import eventually, unique
from tests.isolations import BUBBLEWRAP, GVISOR, ISOLATIONS, needs_runsc


@pytest.fixture(params=ISOLATIONS)
def isolation(request):
    return request.param


@pytest.fixture
def sandbox(isolation):
    return functools.partial(Sandbox, isolation=isolation)


def marked(marker):
    return [each for each in psutil.process_iter(["cmdline"]) if marker in (each.info["cmdline"] or [])]


async def started_in(workspace):
    """Wait for a command to make the file `started`, and list the host's processes that serve it."""
    await eventually((workspace / "started").exists)
    launchers = marked(str(workspace))
    assert launchers
    return [*launchers, *launchers[0].children(recursive=True)]


async def test_shell_and_python_share_the_workspace(call, sandbox, workspace):
    assert (
        await call(sandbox(), "shell", command="echo 6 > n; pwd; echo oh >&2; exit 3")
        == "/workspace\noh\n[Exit status 3.]"
    )
    assert await call(sandbox(), "python", code="print(int(open('n').read()) * 7, 'é')") == "42 é\n[Exit status 0.]"
    assert (workspace / "n").read_text() == "6\n"


@pytest.mark.parametrize("new_loop", [asyncio.new_event_loop, uvloop.new_event_loop], ids=["asyncio", "uvloop"])
async def test_standard_streams_open_by_name_on_either_event_loop(isolation, new_loop):
    def outcome(script, stdin):
        limits = {"seconds": 30, "output_bytes": 100, "workspace_mb": 1}
        with asyncio.Runner(loop_factory=new_loop) as runner:
            return str(runner.run(running.run(isolation, ["sh", "-c", script], Confinement(), stdin=stdin, **limits)))

    by_name = "echo out >/dev/stdout; echo err >/dev/stderr; wc -c </dev/stdin"
    assert await asyncio.to_thread(outcome, by_name, b"x" * 300_000) == "out\nerr\n300000\n[Exit status 0.]"
    assert await asyncio.to_thread(outcome, "cat /dev/stdin", b"") == "[Exit status 0.]"
    assert await asyncio.to_thread(outcome, "exit 3", b"unread" * 50_000) == "[Exit status 3.]"


async def test_code_can_change_what_a_file_tool_wrote(call, sandbox):
    await call(sandbox(), "write_file", path="src/a", content="one\n")
    result = await call(sandbox(), "shell", command="echo two >> src/a && chmod +x src/a && touch src/b && cat src/a")
    assert result == "one\ntwo\n[Exit status 0.]"


async def test_host_environment_files_and_processes_are_out_of_sight(call, sandbox, tmp_path, monkeypatch):
    monkeypatch.setenv("HOST_ONLY", "of-the-host")
    (tmp_path / "note").write_text("of-the-host")
    command = f"cat /proc/*/environ /proc/*/cmdline {tmp_path}/note; ls -d /home /root /etc/passwd; echo $GIVEN"
    result = await call(sandbox(env={"GIVEN": "to-the-sandbox"}), "shell", command=command)

    assert "of-the-host" not in result
    assert sys.executable not in result
    assert result.count("No such file") == 4
    assert result.endswith("to-the-sandbox\n[Exit status 0.]")


async def test_there_is_no_network_except_for_a_setup_that_asks(call, sandbox, site, workspace):
    site.pages["/"] = (200, {}, b"")
    fetch = f"python3 -c \"import urllib.request as u; u.urlopen('{site.url}', timeout=9)\""
    online = sandbox(setup=fetch, setup_network=True)

    assert "Connection refused" in await call(online, "shell", command=fetch)
    with pytest.raises(Exception, match="Connection refused"):
        await sandbox(setup=fetch)._fill_workspace(workspace)
    assert site.requests == []
    await online._fill_workspace(workspace)
    assert len(site.requests) == 1


async def test_only_the_workspace_and_scratch_space_can_be_written(call, sandbox, isolation, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data").chmod(0o777)
    (tmp_path / "data/note").write_text("mounted\n")
    command = "cat /data/note; for d in /data / /etc /dev /tmp .; do touch $d/new 2>/dev/null && echo $d; done"
    result = await call(sandbox(mounts={"/data": tmp_path / "data"}), "shell", command=command)
    in_memory = {BUBBLEWRAP: "/tmp", GVISOR: "/dev\n/tmp"}[isolation]
    assert result == f"mounted\n{in_memory}\n.\n[Exit status 0.]"


FORKS = """
import os, time
for n in range(40):
    try:
        if not os.fork():
            time.sleep(20)
            os._exit(0)
    except BlockingIOError:
        print("refused" if n < 10 else "late")
        break
"""
SHARERS = "import os, time\nos.fork(); os.fork()\ndata = b'x' * 40_000_000\ntime.sleep(20)"
TOO_MUCH_MEMORY = {BUBBLEWRAP: "MemoryError", GVISOR: "Stopped: its processes used more than 64 MB"}


@pytest.mark.parametrize(
    ("limit", "tool", "text", "expected"),
    [
        ({"seconds": 0.3}, "shell", "sleep 20", "Stopped: it ran for more than 0.3 s"),
        ({"cpu_seconds": 1}, "python", "import time\nwhile time.process_time() < 5: pass", "more than 1 s of CPU"),
        ({"memory_mb": 64}, "python", "import time\ndata = b'x' * 100_000_000\ntime.sleep(20)", TOO_MUCH_MEMORY),
        ({"memory_mb": 64}, "python", SHARERS, "Stopped: its processes used more than 64 MB"),
        ({"processes": 10}, "python", FORKS, "refused"),
        ({"file_mb": 1}, "shell", "head -c 2000000 /dev/zero > big", "a file grew past 1 MB"),
        ({"file_mb": 1}, "shell", "for n in 1 2; do head -c 900000 /dev/zero > /tmp/$n; done", "No space left"),
        ({"workspace_mb": 1}, "shell", "head -c 3000000 /dev/zero > big; sleep 20", "Stopped: the workspace grew"),
    ],
    ids=["time", "cpu", "memory", "total memory", "processes", "file", "scratch", "workspace"],
)
async def test_limit_holds(call, sandbox, isolation, tmp_path, limit, tool, text, expected):
    if expected is TOO_MUCH_MEMORY:
        expected = expected[isolation]
    marker = unique("marker")
    (tmp_path / marker).touch()
    confined = sandbox(mounts={"/data": tmp_path / marker}, **limit)
    assert expected in await call(confined, tool, **{"command" if tool == "shell" else "code": text})
    await eventually(lambda: not marked(str(tmp_path / marker)), 5)


async def test_long_output_keeps_its_start_and_its_end(call, sandbox):
    result = await call(sandbox(max_characters=200), "shell", command="seq 500000; seq 500001 1000000 >&2")
    assert result.startswith("1\n2\n")
    assert result.endswith("1000000\n[Exit status 0.]")
    assert "[6,888,696 bytes of output are left out here.]" in result


@pytest.mark.parametrize("cancelled", [False, True])
async def test_background_process_ends_with_the_call(call, sandbox, workspace, cancelled):
    command = "(touch started; exec sleep 100) >/dev/null 2>&1 & until [ -e go ] || ! kill -0 $!; do sleep 0.05; done"
    task = asyncio.create_task(call(sandbox(), "shell", command=command))
    processes = await started_in(workspace)
    task.cancel() if cancelled else (workspace / "go").touch()
    await asyncio.wait([task])
    await eventually(lambda: not any(map(is_alive, processes)), 20)


async def test_command_ends_when_the_process_that_started_it_is_killed(isolation, workspace):
    command = ["sh", "-c", "touch started; exec sleep 100"]
    async with isolation.confine(command, Confinement(workspace=workspace)) as confined:
        parent = await asyncio.create_subprocess_exec("sh", "-c", '"$@" & wait', "sh", *confined.argv, env=confined.env)
        processes = await started_in(workspace)
        parent.kill()
        await parent.wait()
        await eventually(lambda: not any(map(is_alive, processes)), 20)


async def test_variable_reaches_the_command_alone_and_is_not_left_on_disk(isolation):
    env = {"odd.name": "a 'b'\n$c", "LD_PRELOAD": ""}
    async with isolation.confine(["printenv", "odd.name"], Confinement(env=env)) as confined:
        process = await asyncio.create_subprocess_exec(*confined.argv, env=confined.env, stdout=asyncio.subprocess.PIPE)
        assert (await process.communicate())[0] == b"a 'b'\n$c\n"
        assert "LD_PRELOAD" not in confined.env
        assert [file.name for file in Path(confined.argv[3]).iterdir()] == ["pid"]


async def test_threads_work_and_user_namespaces_do_not(call, sandbox):
    code = "import os, threading; threading.Thread(target=print, args=[os.system('unshare --user true') > 0]).start()"
    assert (await call(sandbox(), "python", code=code)).endswith("True\n[Exit status 0.]")


async def test_bubblewrap_refuses_a_filtered_system_call(call):
    import pyseccomp

    number = pyseccomp.resolve_syscall(pyseccomp.Arch.NATIVE, "io_uring_enter")
    code = (
        f"import ctypes as c; c.CDLL(None, use_errno=True).syscall({number}, -1, 0, 0, 0, 0, 0); print(c.get_errno())"
    )
    assert await call(Sandbox(isolation=BUBBLEWRAP), "python", code=code) == f"{errno.EPERM}\n[Exit status 0.]"


@needs_runsc
async def test_gvisor_answers_in_place_of_the_hosts_kernel(call):
    assert "Starting gVisor" in await call(Sandbox(isolation=GVISOR), "shell", command="dmesg")


@needs_runsc
async def test_gvisor_stops_a_server_that_uses_too_much_memory(caplog):
    command = ["python3", "-c", "import time; data = b'x' * 100_000_000; time.sleep(20)"]
    async with GVISOR.confine(command, Confinement(limits=Limits(memory_mb=64))) as confined:
        server = await asyncio.create_subprocess_exec(*confined.argv, env=confined.env, stderr=asyncio.subprocess.PIPE)
        await server.communicate()
    assert server.returncode != 0
    assert "more than 64 MB" in caplog.text


@pytest.mark.parametrize(
    ("runsc", "cause"),
    [(None, "runsc is not on this worker's PATH"), ("echo 'No ptrace here' >&2; exit 1", "No ptrace here")],
)
async def test_without_a_working_runsc_nothing_is_run(call, workspace, tmp_path, monkeypatch, runsc, cause):
    if runsc:
        (tmp_path / "runsc").write_text(f"#!/bin/sh\n{runsc}\n")
        (tmp_path / "runsc").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))

    with pytest.raises(ToolError, match=cause):
        await call(Sandbox(isolation=GVisor()), "shell", command="touch ran")
    assert not (workspace / "ran").exists()


@pytest.mark.parametrize("restricted", [False, True])
async def test_without_a_sandbox_nothing_is_run(call, tmp_path, monkeypatch, restricted):
    (tmp_path / "setting").write_text(f"{restricted:d}\n")
    monkeypatch.setattr(bubblewrap, "_APPARMOR_SETTING", tmp_path / "setting")
    broken = tmp_path / "bwrap"
    broken.write_text("#!/bin/sh\necho 'No permission to create a namespace' >&2\nexit 1\n")
    broken.chmod(0o755)
    monkeypatch.setattr(bubblewrap, "_programs", lambda: [broken])

    with pytest.raises(ToolError, match=r"No sandbox is available.*No permission to create a namespace") as refusal:
        await call(Sandbox(), "shell", command=f"touch {tmp_path}/ran")
    assert not (tmp_path / "ran").exists()
    assert ("sysctl -w kernel.apparmor_restrict_unprivileged_userns=0" in str(refusal.value)) == restricted


async def test_program_in_a_virtualenv_can_be_confined(isolation):
    command = [sys.executable, "-c", "import idna, os; print(os.environ['TOKEN'])"]
    confinement = Confinement(mounts=installation(sys.executable), env={"TOKEN": "not-in-argv"})
    outcome = await running.run(isolation, command, confinement, seconds=60, output_bytes=999, workspace_mb=1)

    assert (outcome.status, outcome.output) == (0, "not-in-argv\n")
    async with isolation.confine(command, confinement) as confined:
        assert "not-in-argv" not in " ".join(confined.argv)
