"""`stead memory`."""

import json

from tests.harness import unique


async def test_entry_is_added_found_confirmed_and_deleted_with_its_text_kept_as_text(stead, cli):
    cli.env |= {"STEAD_URL": stead.url, "STEAD_API_KEY": stead.key}
    user = ("--user", unique("ann"))

    entry = json.loads(await cli("memory", "add", "Likes tea \x1b[2J[bold]", *user, "--json"))
    await cli("memory", "confirm", entry["id"])

    assert "Likes tea \\x1b[2J[bold]" in await cli("memory", "search", "teas", *user)
    assert "confirmed" in await cli("memory", "list", *user)
    assert "either an entry's id" in await cli("memory", "delete", expect=1)
    assert await cli("memory", "delete", *user) == "Deleted 1.\n"
