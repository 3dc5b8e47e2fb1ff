"""An agent's `tenants`, and a key's `agents` and `expires_at`. test_access.py walks every route with such a key."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from stead import Pending, Schedule, tool
from stead.core.errors import DefinitionError
from stead.testing import Call, Reply
from stead.worker import yaml_agents
from tests.api.world import ROLES
from tests.harness import eventually, make_agent, unique
from tests.outside import Outside


def names(page, field="name"):
    return [item[field] for item in page["items"]]


async def test_agent_is_closed_to_other_tenants_on_every_way_in(stead):
    inside, outside = unique("ops"), unique("customer")
    staff, customer = await stead.key_for(inside), await stead.key_for(outside)
    payer = make_agent(tenants=[inside, "partner"])
    front, closing = make_agent(agents=[payer, make_agent()]), make_agent()
    stead.model.script(["Done."])
    stead.model.script([Reply(Call("delegate", agent=payer.name, goal="Pay.")), "Asked."], match="Have it paid")
    await stead.serve(payer, front, closing)

    assert (await staff.get(f"agents/{payer.name}"))["tenants"] == [inside]
    assert payer.name in names(await stead.get("agents"))
    assert payer.name not in names(await stead.get("agents", tenant=outside)) + names(await customer.get("agents"))
    assert (await customer.http.get(f"/v1/agents/{payer.name}")).status_code == 404
    await customer.post("runs", expect=422, agent=payer.name, goal="Pay.")
    assert payer.name not in (await customer.post("runs", expect=422, agent="typo", goal="Pay."))["detail"]
    assert "`tenants`" in (await stead.post("runs", expect=403, agent=payer.name, goal="Pay."))["detail"]

    refused = await customer.ended(await customer.submit(front, "Have it paid."))
    assert (refused["children"], stead.results()[0].is_error) == ([], True)
    assert payer.name not in str(stead.model.requests[0].body["tools"])
    assert (await staff.ended(await staff.submit(front, "Have it paid.")))["children"]

    earlier = await customer.ended(await customer.submit(closing))
    await stead.stop_workers()
    await stead.serve(replace(closing, tenants=[inside]))
    for api, status in ((customer, 422), (stead, 403)):
        await api.post(f"runs/{earlier['id']}/messages", expect=status, text="Again.")
        await api.post(f"runs/{earlier['id']}/fork", expect=status, step=0)
    assert names(await customer.get("runs", agent=closing.name), "id") == [earlier["id"]]


def test_tenants_are_checked_and_read_from_yaml(tmp_path):
    for wrong in ("acme", [], ["two words"]):
        with pytest.raises(DefinitionError, match="tenants"):
            make_agent(tenants=wrong)
    with pytest.raises(DefinitionError, match="the tenant default, which is not in `tenants`"):
        make_agent(tenants=["acme"], triggers=[Schedule("0 9 * * *", goal="Go.")])

    (tmp_path / "a.yaml").write_text("model: claude-sonnet-5-5\ninstructions: Help.\ntenants: [acme, 2024]")
    assert yaml_agents.load(tmp_path / "a.yaml")[0].tenants == ["acme", "2024"]


async def test_key_with_agents_has_their_runs_with_their_sub_agents_and_no_others(stead):
    @tool(effect="read")
    def build(job: str) -> Pending:
        """Start a build."""
        return Pending(job)

    child = make_agent(Outside().send(approval="always"))
    own, other = make_agent(build, agents=[child]), make_agent(build)
    tenant = unique("tenant")
    wide, narrow = await stead.key_for(tenant, ROLES), await stead.key_for(tenant, ROLES, agents=[own.name])
    delegating = Reply(Call("delegate", agent=child.name, goal="Send it."))
    stead.model.script([delegating, Reply(Call("build", job="mine")), "Done."], match="Mine")
    stead.model.script([Reply(Call("send", to="bo")), "Sent."], match="Send it")
    stead.model.script([Reply(Call("build", job="theirs")), "Done."], match="Theirs")
    await stead.serve(own, other)
    once = {"headers": {"Idempotency-Key": "once"}, "agent": other.name, "goal": "Theirs."}
    theirs = await wide.post("runs", **once)
    await narrow.post("runs", expect=422, **once)

    mine = await narrow.submit(own, "Mine.")
    review = await narrow.review(mine)
    assert names(await narrow.get("reviews"), "id") == [review["id"]]
    assert names(await narrow.get("runs"), "agent") == [child.name, own.name]
    assert names(await narrow.get("agents")) == names(await narrow.get("stats"), "agent") == [own.name]
    await narrow.decide(review)

    async def both_wait():
        waits = [(await wide.run(run))["waiting_for"] for run in (mine, theirs)]
        return all(each and each[0]["kind"] == "callback" for each in waits)

    await eventually(both_wait)
    await narrow.post("callbacks/theirs", expect=404, result=1)
    await narrow.post("callbacks/mine", result=1)
    assert (await narrow.ended(mine))["status"] == "resolved"
    await wide.post(f"runs/{theirs['id']}/cancel")

    memory = await narrow.post("memories", agent=own.name, text="A fact.")
    assert names(await narrow.get("memories"), "id") == [(await narrow.get(f"memories/{memory['id']}"))["id"]]


async def test_key_makes_no_wider_key_and_ends_with_its_session_when_it_expires(stead):
    tenant = unique("tenant")
    soon = datetime.now(UTC) + timedelta(hours=1)
    terms = {"agents": ["a", "b"], "expires_at": soon.isoformat()}
    key = await stead.key_for(tenant, ROLES, **terms)
    new = {"tenant": tenant, "name": "new", "roles": ["submit"], **terms}
    later = (soon + timedelta(seconds=1)).isoformat()

    for wider in ({"agents": None}, {"agents": ["a", "c"]}, {"expires_at": None}, {"expires_at": later}):
        await key.post("keys", expect=403, **new | wider)
    for wrong in ({"agents": []}, {"expires_at": "2001-01-01T00:00:00Z"}, {"expires_at": "2999-01-01T00:00:00"}):
        await stead.post("keys", expect=422, **new | wrong)
    narrower = await key.post("keys", **new | {"agents": ["a"]})
    assert (await key.http.delete(f"/v1/keys/{narrower['id']}")).status_code == 204

    await key.http.post("/console/session")
    await stead.sql("UPDATE key_restrictions SET expires_at = now() WHERE expires_at = $1", soon)
    assert "expired" in (await key.http.get("/v1/agents")).text
    del key.http.headers["Authorization"]
    assert "session has ended" in (await key.http.get("/v1/agents")).text
