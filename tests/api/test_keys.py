"""Keys, roles and tenants."""

from stead import tool
from stead.testing import Call, Reply
from tests.harness import make_agent, unique


@tool(effect="irreversible")
def launch() -> None:
    """Launch."""


async def test_no_route_answers_without_a_key(stead):
    paths = (await stead.http.get("/openapi.json")).json()["paths"]
    routes = [(method, path) for path, methods in paths.items() for method in methods if path.startswith("/v1")]

    assert len(routes) > 15
    for method, path in routes:
        for header in ("", "Bearer", "Bearer wrong", f"Basic {stead.key}"):
            response = await stead.http.request(method, path, headers={"Authorization": header})
            assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer"), path


async def test_key_is_stored_as_a_hash_and_can_be_revoked(stead):
    issued = await stead.post("keys", tenant="default", name="app", roles=["submit"])
    headers = {"Authorization": f"Bearer {issued['key']}"}

    assert issued["key"][10:] not in str(await stead.sql("SELECT * FROM keys"))
    assert issued["key"] not in str(await stead.get("keys", limit=1000))
    assert (await stead.http.get("/v1/runs", headers=headers)).status_code == 200
    await stead.http.delete(f"/v1/keys/{issued['id']}")
    assert (await stead.http.get("/v1/runs", headers=headers)).status_code == 401


async def test_another_tenant_sees_nothing(stead):
    agent = make_agent(launch)
    stead.model.script([Reply(Call("launch")), "Done."])
    await stead.serve(agent)
    owner = await stead.key_for(unique("tenant"))
    stranger = await stead.key_for(unique("tenant"), roles=["submit", "review", "admin"])
    run = await owner.submit(agent)
    review = await owner.review(run)

    for path in (f"runs/{run['id']}", f"runs/{run['id']}/events", f"reviews/{review['id']}"):
        assert (await stranger.http.get(f"/v1/{path}")).status_code == 404
    await stranger.decide(review, expect=404)
    await stranger.post(f"runs/{run['id']}/messages", text="Hi", expect=404)
    for action in ("cancel", "undo"):
        await stranger.post(f"runs/{run['id']}/{action}", expect=404)
    assert [(await stranger.get(path))["items"] for path in ("runs", "reviews")] == [[], []]
    assert (await stead.run(run))["status"] == "waiting"


async def test_roles_hold(stead):
    run = await stead.start(make_agent(launch), [Reply(Call("launch")), "Done."])
    review = await stead.review(run)
    submitter, reviewer, admin = [await stead.key_for(roles=[role]) for role in ("submit", "review", "admin")]

    await submitter.decide(review, expect=403)
    await submitter.post("keys", tenant="default", name="x", roles=["review"], expect=403)
    await reviewer.submit(run["agent"], expect=403)
    await reviewer.post(f"runs/{run['id']}/cancel", expect=403)
    await admin.decide(review, expect=403)
    await admin.post("keys", tenant="other", name="x", roles=["review"], expect=403)
    assert (await admin.http.put("/v1/tenants/default/limits", json={})).status_code == 403
    assert (await admin.post("keys", tenant="default", name="x", roles=["review"]))["key"]
    assert (await reviewer.decide(review))["status"] == "decided"
