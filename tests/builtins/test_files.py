"""The sandbox's file tools."""

import os

import pytest

from stead import ToolError
from stead.builtins import Sandbox

SANDBOX = Sandbox(max_characters=200)


async def test_file_is_written_edited_listed_and_read(call):
    await call(SANDBOX, "write_file", path="/workspace/src/a.py", content="one\r\ntwo\r\n")
    await call(SANDBOX, "edit_file", path="src/a.py", old="one\ntwo", new="one\nthree")

    assert await call(SANDBOX, "list_files") == "src/\nsrc/a.py 12"
    assert await call(SANDBOX, "read_file", path="./src/../src/a.py") == "one\r\nthree\r\n"


@pytest.mark.parametrize(("old", "message"), [("b", "is not in"), ("aa", "more than once")])
async def test_edit_must_match_once(call, workspace, old, message):
    (workspace / "a").write_text("aaa")
    with pytest.raises(ToolError, match=message):
        await call(SANDBOX, "edit_file", path="a", old=old, new="c")
    assert (workspace / "a").read_text() == "aaa"


async def test_long_file_and_long_listing_are_bounded(call, workspace):
    for n in range(100):
        (workspace / f"file-{n}").write_text("a" * 200 + "end")

    assert (await call(SANDBOX, "read_file", path="file-1")).endswith("call again with start=200.]")
    assert await call(SANDBOX, "read_file", path="file-1", start=200) == "end"
    assert "There is more" in (await call(SANDBOX, "list_files"))[200:]


@pytest.mark.parametrize(
    "path", ["../outside/note", "{outside}/note", "file-link", "folder-link/note", "folder-link", "dangling", "pipe"]
)
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("read_file", {}),
        ("list_files", {}),
        ("write_file", {"content": "x"}),
        ("edit_file", {"old": "mine", "new": "x"}),
    ],
)
async def test_no_path_leads_out_of_the_workspace(call, workspace, tmp_path, path, name, arguments):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "note").write_text("mine")
    for link, target in {"file-link": outside / "note", "folder-link": outside, "dangling": outside / "new"}.items():
        (workspace / link).symlink_to(target)
    os.mkfifo(workspace / "pipe")

    with pytest.raises(ToolError):
        await call(SANDBOX, name, path=path.format(outside=outside), **arguments)
    assert {file.name: file.read_text() for file in outside.iterdir()} == {"note": "mine"}
