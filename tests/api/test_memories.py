"""Managing memory through the API."""

import asyncio

import pytest

from stead import tool
from stead.testing import Call, Reply
from tests.harness import unique
from tests.memory.embedders import embedded, kept, play, remember, remembering, texts


@pytest.fixture
async def admin(stead):
    return await stead.key_for(unique("tenant"), roles=("admin", "submit"))


async def test_added_entry_is_found_by_words_and_key_with_no_worker_up(admin):
    odd = "'); DROP TABLE memories; -- & | ! :* \\"
    for text, key in (("Ships parcels on Monday.", None), ("Shipping is free.", "fee"), (odd, None)):
        await admin.post("memories", user="ann", text=text, key=key)

    assert await texts(admin, user="ann", q="parcel shipped") == ["Ships parcels on Monday.", "Shipping is free."]
    assert [(e["key"], e["relevance"]) for e in await kept(admin, user="ann", q="fee")] == [("fee", 1)]
    assert await texts(admin, user="ann", q=odd) == [odd]
    assert await texts(admin, user="bo", q="parcel") == await texts(admin, user="ann", q="the") == []
    page = await admin.get("memories", limit=2)
    assert await texts(admin, cursor=page["next"]) == ["Ships parcels on Monday."]


async def test_key_has_one_holder_and_confirming_an_old_entry_brings_it_back(admin):
    await asyncio.gather(*(admin.post("memories", user="ann", key="pin", text=f"It is {n}.") for n in range(6)))
    (holder,) = await kept(admin)
    old = next(entry for entry in await kept(admin, superseded=True) if entry["superseded_by"] == holder["id"])

    await admin.post(f"memories/{old['id']}/confirm")

    assert await texts(admin, user="ann", q="pin") == [old["text"]]
    assert (await admin.http.delete(f"/v1/memories/{old['id']}")).status_code == 204
    assert await kept(admin, superseded=True) == []


async def test_added_near_duplicates_merge_once_a_worker_has_embedded_them(stead, admin):
    agent = remembering(scope="agent")
    await stead.serve(agent)
    for text in ("Owns a red car.", "Owns a red automobile."):
        await embedded(stead, await admin.post("memories", agent=agent.name, text=text))

    assert await texts(admin) == ["Owns a red automobile."]


async def test_only_the_tenants_admin_sees_or_changes_an_entry(stead, admin):
    entry = await admin.post("memories", user="ann", text="Likes tea.")
    stranger = await stead.key_for(unique("tenant"), roles=("admin",))
    colleague = await stead.key_for(entry["tenant"])
    one, every = f"/v1/memories/{entry['id']}", f"/v1/memories?user=ann&tenant={entry['tenant']}"

    for method, path in (("GET", one), ("DELETE", one), ("POST", f"{one}/confirm"), ("GET", every), ("DELETE", every)):
        assert [(await api.http.request(method, path)).status_code for api in (stranger, colleague)] == [404, 403]
    assert (await stranger.http.delete("/v1/memories?user=ann")).json() == {"deleted": 0}
    assert await kept(stead, tenant=entry["tenant"]) == [entry]


async def test_everything_from_a_run_or_about_a_user_is_deleted_in_any_scope(stead, admin):
    agent = remembering(scope="agent", episodes=True)
    await stead.serve(agent)
    runs = [
        await play(stead, agent, f"Case {number}.", remember(f"Fact {number}."), api=admin, user=user)
        for number, user in enumerate(("ann", "ann", "bo"))
    ]
    await admin.post("memories", user="ann", text="Likes tea.")

    by_run = await admin.http.delete("/v1/memories", params={"run_id": runs[0]["id"]})
    by_user = await admin.http.delete("/v1/memories", params={"user": "ann"})

    assert (by_run.json(), by_user.json()) == ({"deleted": 2}, {"deleted": 3})
    assert [entry["user"] for entry in await kept(admin, superseded=True)] == ["bo", "bo"]


async def test_only_a_successful_run_is_promoted_and_its_steps_keep_its_taint(stead, admin):
    @tool(effect="read")
    def track(parcel: str) -> str:
        """Ask the carrier."""
        return "In Leeds."

    agent = remembering(track)
    await stead.serve(agent)
    good = await play(stead, agent, "Find my parcel.", Reply(Call("track", parcel="P1")), api=admin, user="ann")
    stuck = await play(stead, agent, "Help.", Reply(Call("escalate", summary="Stuck.")), api=admin, user="ann")

    entry = await admin.post("memories", user="ann", run_id=good["id"])

    assert (entry["kind"], entry["taint"]) == ("procedure", "track at step 1")
    assert entry["text"] == "For a goal like: Find my parcel.\n1. track(parcel=P1)"
    await admin.post("memories", expect=409, user="ann", run_id=stuck["id"])
    await admin.post("memories", expect=422, user="bo", run_id=good["id"])


async def test_bad_request_names_its_cause(admin):
    for method, query, body, cause in [
        ("POST", "", {"text": "x"}, "either `user` or `agent`"),
        ("POST", "", {"user": "ann"}, "give `text`"),
        ("POST", "", {"user": "ann", "text": " "}, "text"),
        ("POST", "", {"user": "ann", "text": "x", "lifetime": 1e30}, "lifetime"),
        ("GET", "?q=tea", None, "either `user` or `agent`"),
        ("DELETE", "", None, "Say what to delete"),
        ("DELETE", "?user=ann&kind=fact", None, "kind"),
        ("DELETE", "?user=&agent=support", None, "user"),
    ]:
        response = await admin.http.request(method, f"/v1/memories{query}", json=body)
        assert (response.status_code, cause in response.text) == (422, True), response.text
