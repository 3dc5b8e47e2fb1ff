"""A tenant that has one of everything."""

from datetime import UTC, datetime

from stead import Inbound, Schedule
from stead.store import consents, people
from stead.store.people import Access, Profile
from stead.testing import Call, Reply
from tests.harness import eventually, make_agent, unique
from tests.outside import Outside

ROLES = ("submit", "review", "admin")


async def give_consent(stead, tenant, user):
    stored = {"expected": None, "value": "{}", "seconds": None, "server": "https://tools.example.com/mcp"}
    async with stead.db.transaction() as connection:
        await consents.swap_record(connection, tenant, user, "tokens", **stored)


async def furnish(stead, endpoint):
    """Returns the tenant's API, its agent and its things, by the parameter that takes each. No worker is left."""
    tenant, user, mark = unique("tenant"), unique("user"), unique("private")
    secret = mark.replace("-", "_")
    triggers = [
        Schedule("0 0 29 2 *", name=mark, goal=mark, tenant=tenant),
        Inbound("alerts", lambda event: 1 / 0, verify="bearer", secret=secret, tenant=tenant),
    ]
    owner, agent = await stead.key_for(tenant, ROLES), make_agent(Outside().send(approval="always"), triggers=triggers)
    webhook = await owner.post("webhooks", url=f"{endpoint}/{mark}")
    stead.model.script([Reply(Call("send", to=mark)), "Sent."])
    await stead.serve(agent)
    fields = {"user": user, "business_id": mark, "attachments": [{"name": mark, "text": mark}]}
    ended, waiting, cancelled = [await owner.submit(agent, mark, **fields) for _ in range(3)]
    await owner.decide(await owner.review(ended))
    await owner.ended(ended)
    await owner.post(f"runs/{cancelled['id']}/cancel")
    await owner.ended(cancelled)
    review = await owner.review(waiting)
    assert (await owner.http.put(f"/v1/secrets/{secret}", json={"value": mark})).is_success
    await owner.http.post(f"/hooks/{agent.name}/alerts", content=mark, headers={"Authorization": f"Bearer {mark}"})

    async def failed():
        return (await owner.get("deliveries", status="failed"))["items"]

    (delivery,) = await eventually(failed)
    await stead.stop_workers()
    assert (await owner.http.put("/v1/pauses/tools/send", json={"reason": mark})).is_success
    profile = Profile("https://login.example.com", mark, f"{mark}@example.com", mark, datetime.now(UTC))
    async with stead.db.connection() as connection:
        person = await people.record_sign_in(connection, profile, Access(tenant, ("review",)))
    await give_consent(stead, tenant, user)
    things = {
        "person_id": person.id,
        "file_id": ended["files"][0]["id"],
        "tenant": tenant,
        "user": user,
        "mark": mark,
        "agent": agent.name,
        "tool": "send",
        "secret": secret,
        "schedule": mark,
        "delivery_id": delivery["id"],
        "run_id": ended["id"],
        "waiting_id": waiting["id"],
        "cancelled_id": cancelled["id"],
        "review_id": review["id"],
        "webhook_id": webhook["id"],
        "memory_id": (await owner.post("memories", user=user, text=mark))["id"],
        "key_id": (await owner.post("keys", tenant=tenant, name=mark, roles=["submit"]))["id"],
    }
    return owner, agent, things
