"""Search over a folder."""

import pytest

from stead import ToolError
from stead.builtins import Documents


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "documents"
    (folder / "policies").mkdir(parents=True)
    (folder / "policies/returns.md").write_text("Filler words.\n\n" * 300 + "Broken kettles are refunded in 14 days.")
    (folder / "kettle.html").write_text("<script>refund()</script><p>A kettle boils water.</p>")
    (folder / "café.txt").write_text("Crème brûlée\r\n", encoding="utf-16")
    (folder / "tokyo.txt").write_text("東京の返金は十四日以内です。")
    (folder / ".private.md").write_text("walrus")
    (folder / "settings.env").write_text("walrus")
    (tmp_path / "outside.md").write_text("walrus")
    (folder / "link.md").symlink_to(tmp_path / "outside.md")
    (folder / "up").symlink_to(tmp_path)
    return folder


@pytest.fixture
async def documents(folder):
    documents = Documents(folder=folder)
    async with documents._serving():
        yield documents


@pytest.mark.parametrize(
    ("query", "paths"),
    [
        ("How do I refund a broken kettle?", ["policies/returns.md", "kettle.html"]),
        ("creme brulee", ["café.txt"]),
        ("返金について", ["tokyo.txt"]),
        ('boils" OR NEAR( name:* -', ["kettle.html"]),
        ("walrus", []),
    ],
)
async def test_best_passage_comes_first(documents, call, query, paths):
    assert [hit["path"] for hit in await call(documents, "search_documents", query=query)] == paths


async def test_hit_can_be_read_from_where_it_starts(documents, call):
    (hit,) = await call(documents, "search_documents", query="refunds")
    assert hit["start"] > 0
    assert (await call(documents, "read_document", path=hit["path"], start=hit["start"])).strip() == hit["text"]


async def test_search_follows_changes_to_the_folder(documents, folder, call):
    await call(documents, "search_documents", query="kettle")
    (folder / "kettle.html").unlink()
    (folder / "policies/returns.md").write_text("Nothing is taken back.")
    (folder / "new.md").write_text("A new kettle.")
    assert [hit["path"] for hit in await call(documents, "search_documents", query="kettle")] == ["new.md"]


@pytest.mark.parametrize(
    "path", ["../outside.md", "{outside}", "link.md", "up/outside.md", ".private.md", "settings.env", ""]
)
async def test_only_documents_in_the_folder_can_be_read(documents, tmp_path, call, path):
    with pytest.raises(ToolError, match="There is no document"):
        await call(documents, "read_document", path=path.format(outside=tmp_path / "outside.md"))
