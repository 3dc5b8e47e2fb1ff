from tests.files.samples import workbook
from tests.harness import make_agent


async def test_file_is_attached_listed_and_downloaded_without_replacing_one(stead, cli, tmp_path):
    cli.env |= {"STEAD_URL": stead.url, "STEAD_API_KEY": stead.key}
    data = workbook([42])
    (tmp_path / "bills.xlsx").write_bytes(data)
    (tmp_path / "saved").mkdir()
    run = await stead.play(make_agent(), ["Send it.", "Thanks."])

    await cli("answer", run["id"], "Here.", "--attach", "bills.xlsx")
    await cli("download", run["id"], "bills.xlsx", "--out", "saved")

    assert "bills.xlsx" in await cli("files", run["id"])
    assert (tmp_path / "saved/bills.xlsx").read_bytes() == data
    assert "File exists" in await cli("download", run["id"], "bills.xlsx", expect=1)
