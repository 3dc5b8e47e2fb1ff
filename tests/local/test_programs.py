import hashlib
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile

import pytest

from stead.core.errors import SteadError
from stead.local import ports
from stead.local.programs import fetch


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """An empty cache, and a folder that stands in for conda-forge with one package, `hello`."""
    noarch = tmp_path / "mirror" / "noarch"
    noarch.mkdir(parents=True)
    index = {"name": "hello", "version": "1", "build": "0", "build_number": 0, "depends": [], "subdir": "noarch"}
    package = noarch / "hello-1-0.tar.bz2"
    with tarfile.open(package, "w:bz2") as archive:
        for name, text in {"info/index.json": json.dumps(index), "info/files": "bin/hello", "bin/hello": "hi"}.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    index["sha256"] = hashlib.sha256(package.read_bytes()).hexdigest()
    (noarch / "repodata.json").write_text(json.dumps({"packages": {package.name: index}}))
    monkeypatch.setenv("STEAD_CONDA_MIRROR", noarch.parent.as_uri())
    monkeypatch.setenv("STEAD_CACHE", str(tmp_path / "a cache"))
    return noarch.parent


async def test_installed_program_needs_no_network_and_works_under_an_event_loop(mirror):
    prefix = fetch("hello", ["hello"])
    shutil.rmtree(mirror)
    assert fetch("hello", ["hello"]) == prefix
    assert (prefix / "bin/hello").read_text() == "hi"


def test_racing_processes_install_once(mirror):
    code = "from stead.local.programs import fetch; print((fetch('hello', ['hello']) / 'bin/hello').read_text())"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    racers = [subprocess.Popen([sys.executable, "-c", code], **pipes) for _ in range(3)]
    outputs = [racer.communicate() for racer in racers]
    assert [out for out, _ in outputs] == ["hi\n"] * 3
    assert sum(err.count("Fetching hello") for _, err in outputs) == 1


def test_half_made_install_is_made_again(mirror):
    prefix = fetch("hello", ["hello"])
    (prefix / ".complete").unlink()
    (prefix / "bin/hello").unlink()
    assert (fetch("hello", ["hello"]) / "bin/hello").read_text() == "hi"


def test_being_offline_is_one_clear_line(mirror, monkeypatch):
    monkeypatch.setenv("STEAD_CONDA_MIRROR", f"http://127.0.0.1:{ports.reserve()}/mirror")
    with pytest.raises(SteadError, match=r"^Could not fetch hello .* Check the network[^\n]*$"):
        fetch("hello", ["hello"])


def test_missing_build_is_not_blamed_on_the_network(mirror):
    with pytest.raises(SteadError, match="no build of hello for this machine"):
        fetch("hello", ["hello>=2"])


def test_unusable_cache_names_the_setting(monkeypatch):
    monkeypatch.setenv("STEAD_CACHE", os.devnull)
    with pytest.raises(SteadError, match="Set STEAD_CACHE"):
        fetch("hello", ["hello"])
