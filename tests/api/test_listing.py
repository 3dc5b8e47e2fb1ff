"""Every list takes `tenant`, `since`, `until` and `limit`, and no route ignores a parameter."""

from datetime import datetime, timedelta

import pytest

from stead.api import listing
from stead.api.app import create_app
from stead.testing import FakeModel
from tests.api.world import furnish
from tests.harness import Harness, unique
from tests.loopback import Site

OPERATIONS = {
    (method.upper(), path): operation
    for path, methods in create_app(None).openapi()["paths"].items()
    for method, operation in methods.items()
    if path.startswith("/v1")
}
# Each list, and the field that `since` and `until` go by.
TIMED = {
    "runs": "created_at",
    "runs/{run_id}/events": "at",
    "runs/{run_id}/files": "created_at",
    "reviews": "created_at",
    "keys": "created_at",
    "people": "created_at",
    "secrets": "updated_at",
    "consents": "created_at",
    "memories": "created_at",
    "webhooks": "created_at",
    "webhooks/{webhook_id}/deliveries": "created_at",
    "schedules": "changed_at",
    "deliveries": "created_at",
    "effects": "at",
    "pauses": "paused_at",
}
LISTS = [*TIMED, "agents", "stats"]


@pytest.fixture(scope="module")
async def world(service):
    """The operator, and two tenants that have one of everything."""
    with FakeModel() as model, Site() as site, pytest.MonkeyPatch.context() as patch:
        patch.setattr(service.settings, "webhook_allow", [site.host])
        stead = Harness(service.url, service.settings, service.temporal, model, service.db)
        owner, _, things = await furnish(stead, site.url)
        stranger, _, _ = await furnish(stead, site.url)
        yield stead, owner, stranger, things
        await stead.sql("DELETE FROM webhooks")
        await stead.close()


def test_every_list_is_tested_here():
    lists = [path for (_, path), operation in OPERATIONS.items() if "/Page_" in str(operation["responses"])]

    assert sorted(lists) == sorted(f"/v1/{path}" for path in LISTS)


@pytest.mark.parametrize("path", [*TIMED, "stats"])
async def test_operator_who_names_a_tenant_sees_what_that_tenant_sees(world, path):
    operator, owner, _, things = world
    path = path.format(**things)

    own = await owner.get(path)

    assert own["items"]
    assert await operator.get(path, tenant=things["tenant"]) == own
    assert await owner.get(path, tenant=things["tenant"]) == own


@pytest.mark.parametrize("path", ["runs/{run_id}/events", "runs/{run_id}/files", "webhooks/{webhook_id}/deliveries"])
async def test_list_under_a_record_of_another_tenant_is_not_found(world, path):
    operator, _, _, things = world

    answer = await operator.http.get(f"/v1/{path.format(**things)}", params={"tenant": "globex"})

    assert answer.status_code == 404


@pytest.mark.parametrize("path", LISTS)
async def test_tenant_cannot_tell_another_tenant_from_none(world, path):
    _, _, stranger, things = world
    url = f"/v1/{path.format(**things)}"

    real = await stranger.http.get(url, params={"tenant": things["tenant"]})
    invented = await stranger.http.get(url, params={"tenant": unique("nobody")})

    assert real.status_code == 404
    assert real.json() == invented.json()


@pytest.mark.parametrize(("path", "field"), TIMED.items())
async def test_since_includes_its_moment_and_until_does_not(world, path, field):
    _, owner, _, things = world
    path = path.format(**things)
    items = (await owner.get(path))["items"]
    moment = datetime.fromisoformat(items[len(items) // 2][field])

    for cut in (moment, moment + timedelta(microseconds=1)):
        since = await owner.get(path, since=cut.isoformat())
        until = await owner.get(path, until=cut.isoformat())

        assert since["items"] == [item for item in items if datetime.fromisoformat(item[field]) >= cut]
        assert until["items"] == [item for item in items if datetime.fromisoformat(item[field]) < cut]


async def test_agents_and_a_search_of_memory_take_a_time_too(world):
    _, owner, _, things = world

    for path, query in (("agents", {}), ("memories", {"user": things["user"], "q": things["mark"]})):
        assert (await owner.get(path, since="2001-01-01T00:00:00Z", **query))["items"]
        assert (await owner.get(path, until="2001-01-01T00:00:00Z", **query))["items"] == []


async def test_stream_refuses_a_time_that_it_would_ignore(world):
    _, owner, _, things = world
    url = f"/v1/runs/{things['run_id']}/events?since=2001-01-01T00:00:00Z"

    assert (await owner.http.get(url, headers={"Accept": "text/event-stream"})).status_code == 422


@pytest.mark.parametrize("path", LISTS)
async def test_every_list_takes_the_limit_that_the_released_client_sends(world, path):
    _, owner, _, things = world

    assert len((await owner.get(path.format(**things), limit=1))["items"]) == 1


@pytest.mark.parametrize("path", ["runs", "reviews", "runs/{run_id}/events"])
async def test_large_page_ends_early_and_loses_nothing(world, path, monkeypatch):
    _, owner, _, things = world
    path = path.format(**things)
    whole = (await owner.get(path))["items"]
    monkeypatch.setattr(listing, "PAGE_BYTES", 1)

    pages = [await owner.get(path)]
    while pages[-1]["next"]:
        pages.append(await owner.get(path, cursor=pages[-1]["next"]))

    assert [page["items"] for page in pages] == [[item] for item in whole]


@pytest.mark.parametrize("batch", [1, 2, 3])
async def test_page_is_the_same_however_it_is_batched(world, batch, monkeypatch):
    _, owner, _, things = world
    path = f"runs/{things['run_id']}/events"
    whole = await owner.get(path)
    monkeypatch.setattr(listing, "_BATCH", batch)

    assert await owner.get(path) == whole
    assert await owner.get(path, limit=len(whole["items"])) == whole
    assert await owner.get(path, limit=4) == {"items": whole["items"][:4], "next": "4"}


async def test_every_route_refuses_an_unknown_parameter(world):
    operator, _, _, things = world

    for method, path in OPERATIONS:
        answer = await operator.http.request(
            method, path.format(**things, name="x", key="x"), params={"businessid": "x"}
        )

        assert answer.status_code == 422, (method, path)
        assert answer.json()["detail"].startswith("businessid: there is no such query parameter"), (method, path)


@pytest.mark.parametrize("path", LISTS)
async def test_parameter_that_starts_with_an_underscore_is_ignored(world, path):
    _, owner, _, things = world

    assert (await owner.get(path.format(**things), _="1735689600"))["items"]
