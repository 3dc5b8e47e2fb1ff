"""Who may call a gateway, and see its calls."""

import pytest

from stead import Context, tool
from tests.harness import unique
from tests.mcp_client import run_id, texts
from tests.outside import Outside

PING = {"jsonrpc": "2.0", "id": 1, "method": "ping"}


@tool(effect="read")
def whoami(ctx: Context) -> str:
    """Name the user."""
    return ctx.user or "nobody"


async def test_only_a_submit_key_that_may_use_it_gets_in_and_not_from_a_foreign_page(stead, serve):
    tenant = unique("tenant")
    door = await serve(whoami, tenant=tenant, tenants=[tenant])

    async def status(api=door.api, query="", body=PING, **headers):
        return (await api.http.post(f"/mcp/{door.name}{query}", json=body, headers=headers)).status_code

    assert await status() == 200
    assert await status(Authorization="") == 401
    assert await status(await stead.key_for(tenant, roles=["review"])) == 403
    assert await status(await stead.key_for(unique("other"))) == 404
    assert await status(await stead.key_for(tenant, agents=["another"])) == 404
    assert await status(await stead.key_for(tenant, agents=[door.name])) == 200
    assert await status(Origin=stead.url) == 200
    for origin in ("https://shop.example", "http://127.0.0.1:1", "null"):
        assert await status(Origin=origin) == 403
    assert await status(Origin="http://rebound.example", Host="rebound.example") == 403
    assert await status(query="?usr=ann") == 422
    assert await status(body=PING | {"params": {"text": "\x00"}}) == 422
    assert "at most 400,000 characters" in texts(await door.send("whoami", text="x" * 400_000))[0]


@pytest.mark.parametrize("tenant", ["default", "another"])
async def test_caller_cannot_read_anothers_call(stead, serve, tenant):
    door = await serve(Outside().send(), whoami)
    other = await door.another_caller(tenant)
    run = run_id(await door.send("send", to="ann"))
    review = await stead.review(run)
    await stead.decide(review)
    await stead.ended(run)

    for stranger in (other, door.for_user("bob")):
        refused = await stranger.send("get_result", id=run)
        assert (refused.is_error, texts(refused)) == (True, [f"You have made no call with the id {run}."])
    for path in (f"runs/{run}", f"runs/{run}/events", f"reviews/{review['id']}"):
        assert (await other.api.http.get(f"/v1/{path}")).status_code == 404
        assert (await door.api.http.get(f"/v1/{path}")).status_code == 200
    for path, query in (
        ("runs", {"agent": door.name}),
        ("effects", {"agent": door.name}),
        ("reviews", {"run_id": run}),
    ):
        assert (await other.api.get(path, **query))["items"] == []
        assert len((await door.api.get(path, **query))["items"]) == 1
    assert texts(await door.for_user("bob").call("whoami")) == ["bob"]
