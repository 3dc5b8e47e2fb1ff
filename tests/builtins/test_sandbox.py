"""Code in the real sandbox. Every load here is bounded, so that it ends by itself even if a limit does not hold."""

import asyncio
import sys

import psutil
import pytest

from stead import ToolError
from stead.builtins import Sandbox
from stead.sandbox import bubblewrap, running
from stead.sandbox.bubblewrap import Bubblewrap
from stead.sandbox.isolation import Confinement, installation
from tests.harness import eventually, unique

ISOLATION = Bubblewrap()


def sandbox(**options):
    return Sandbox(isolation=ISOLATION, **options)


def marked(marker):
    return [each for each in psutil.process_iter(["cmdline"]) if marker in (each.info["cmdline"] or [])]


async def test_shell_and_python_share_the_workspace(call, workspace):
    assert (
        await call(sandbox(), "shell", command="echo 6 > n; pwd; echo oh >&2; exit 3")
        == "/workspace\noh\n[Exit status 3.]"
    )
    assert await call(sandbox(), "python", code="print(int(open('n').read()) * 7, 'é')") == "42 é\n[Exit status 0.]"
    assert (workspace / "n").read_text() == "6\n"


async def test_code_can_change_what_a_file_tool_wrote(call):
    await call(sandbox(), "write_file", path="src/a", content="one\n")
    result = await call(sandbox(), "shell", command="echo two >> src/a && chmod +x src/a && touch src/b && cat src/a")
    assert result == "one\ntwo\n[Exit status 0.]"


async def test_host_environment_files_and_processes_are_out_of_sight(call, tmp_path, monkeypatch):
    monkeypatch.setenv("HOST_ONLY", "of-the-host")
    (tmp_path / "note").write_text("of-the-host")
    command = f"cat /proc/*/environ /proc/*/cmdline {tmp_path}/note; ls -d /home /root /etc/passwd; echo $GIVEN"
    result = await call(sandbox(env={"GIVEN": "to-the-sandbox"}), "shell", command=command)

    assert "of-the-host" not in result
    assert sys.executable not in result
    assert result.count("No such file") == 4
    assert result.endswith("to-the-sandbox\n[Exit status 0.]")


async def test_there_is_no_network_except_for_a_setup_that_asks(call, site, workspace):
    site.pages["/"] = (200, {}, b"")
    fetch = f"python3 -c \"import urllib.request as u; u.urlopen('{site.url}', timeout=9)\""
    online = sandbox(setup=fetch, setup_network=True)

    assert "Connection refused" in await call(online, "shell", command=fetch)
    with pytest.raises(Exception, match="Connection refused"):
        await sandbox(setup=fetch)._fill_workspace(workspace)
    assert site.requests == []
    await online._fill_workspace(workspace)
    assert len(site.requests) == 1


async def test_only_the_workspace_and_scratch_space_can_be_written(call, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data").chmod(0o777)
    (tmp_path / "data/note").write_text("mounted\n")
    command = "cat /data/note; for d in /data / /etc /dev /tmp .; do touch $d/new 2>/dev/null && echo $d; done"
    result = await call(sandbox(mounts={"/data": tmp_path / "data"}), "shell", command=command)
    assert result == "mounted\n/tmp\n.\n[Exit status 0.]"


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


@pytest.mark.parametrize(
    ("limit", "tool", "text", "expected"),
    [
        ({"seconds": 0.3}, "shell", "sleep 20", "Stopped: it ran for more than 0.3 s"),
        ({"cpu_seconds": 1}, "python", "import time\nwhile time.process_time() < 5: pass", "more than 1 s of CPU"),
        ({"memory_mb": 64}, "python", "data = bytearray(100_000_000)", "MemoryError"),
        ({"memory_mb": 64}, "python", SHARERS, "Stopped: its processes used more than 64 MB"),
        ({"processes": 10}, "python", FORKS, "refused"),
        ({"file_mb": 1}, "shell", "head -c 2000000 /dev/zero > big", "a file grew past 1 MB"),
        ({"file_mb": 1}, "shell", "for n in 1 2; do head -c 900000 /dev/zero > /tmp/$n; done", "No space left"),
        ({"workspace_mb": 1}, "shell", "head -c 3000000 /dev/zero > big; sleep 20", "Stopped: the workspace grew"),
    ],
    ids=["time", "cpu", "memory", "total memory", "processes", "file", "scratch", "workspace"],
)
async def test_limit_holds(call, limit, tool, text, expected):
    marker = unique("marker")
    confined = sandbox(mounts={f"/{marker}": __file__}, **limit)
    assert expected in await call(confined, tool, **{"command" if tool == "shell" else "code": text})
    await eventually(lambda: not marked(f"/{marker}"), 5)


async def test_long_output_keeps_its_start_and_its_end(call):
    result = await call(sandbox(max_characters=200), "shell", command="seq 1000000")
    assert result.startswith("1\n2\n")
    assert result.endswith("1000000\n[Exit status 0.]")
    assert "[6,888,696 bytes of output are left out here.]" in result


@pytest.mark.parametrize("cancelled", [False, True])
async def test_background_process_ends_with_the_call(call, workspace, cancelled):
    marker = unique("sleeper")
    command = f"(exec -a {marker} sleep 100) >/dev/null 2>&1 & until [ -e go ] || ! kill -0 $!; do sleep 0.05; done"
    task = asyncio.create_task(call(sandbox(), "shell", command=command))
    await eventually(lambda: marked(marker))
    task.cancel() if cancelled else (workspace / "go").touch()
    await asyncio.wait([task])
    await eventually(lambda: not marked(marker), 20)


async def test_command_ends_when_the_process_that_started_it_is_killed():
    marker = unique("sleeper")
    async with ISOLATION.confine(["bash", "-c", f"exec -a {marker} sleep 100"], Confinement()) as confined:
        parent = await asyncio.create_subprocess_exec("sh", "-c", '"$@" & wait', "sh", *confined.argv, env=confined.env)
        await eventually(lambda: marked(marker))
        parent.kill()
        await parent.wait()
    await eventually(lambda: not marked(marker), 20)


async def test_without_a_sandbox_nothing_is_run(call, tmp_path, monkeypatch):
    broken = tmp_path / "bwrap"
    broken.write_text("#!/bin/sh\necho 'No permission to create a namespace' >&2\nexit 1\n")
    broken.chmod(0o755)
    monkeypatch.setattr(bubblewrap, "_programs", lambda: [broken])

    with pytest.raises(ToolError, match=r"No sandbox is available.*No permission to create a namespace"):
        await call(Sandbox(), "shell", command=f"touch {tmp_path}/ran")
    assert not (tmp_path / "ran").exists()


async def test_program_in_a_virtualenv_can_be_confined():
    command = [sys.executable, "-c", "import idna, os; print(os.environ['TOKEN'])"]
    confinement = Confinement(mounts=installation(sys.executable), env={"TOKEN": "not-in-argv"})
    outcome = await running.run(ISOLATION, command, confinement, seconds=60, output_bytes=999, workspace_mb=1)

    assert (outcome.status, outcome.output) == (0, "not-in-argv\n")
    async with ISOLATION.confine(command, confinement) as confined:
        assert "not-in-argv" not in " ".join(confined.argv)
