"""Submitting, reading and listing runs."""

import asyncio
import base64

import pytest

from stead import Budget
from stead.store import workers
from stead.testing import Fault, Reply
from tests.harness import make_agent, unique
from tests.model.exchange import png


@pytest.fixture
async def agent(stead):
    agent = make_agent(budget=Budget(steps=5, usd="1"))
    stead.model.script(["Done."])
    await stead.serve(agent)
    return agent


async def test_unknown_agent_is_refused_with_the_known_ones(stead, agent):
    refused = await stead.submit("nobody", expect=422)

    assert "nobody" in refused["detail"]
    assert agent.name in refused["detail"]
    assert (await stead.get(f"agents/{agent.name}"))["budget"]["steps"] == 5


async def test_repeated_idempotency_key_is_one_run(stead, agent):
    key = {"Idempotency-Key": unique("key")}

    runs = await asyncio.gather(*(stead.submit(agent, headers=key, expect=202) for _ in range(8)))
    await stead.submit(agent, goal="Another goal.", headers=key, expect=409)
    elsewhere = await (await stead.key_for(unique("tenant"))).submit(agent, headers=key)

    assert len({run["id"] for run in runs}) == 1
    assert elsewhere["id"] != runs[0]["id"]
    assert len((await stead.get("runs", agent=agent.name))["items"]) == 2


async def test_refused_submission_does_not_use_up_its_idempotency_key(stead, agent):
    key = {"Idempotency-Key": unique("key")}

    await stead.submit("nobody", headers=key, expect=422)

    assert (await stead.submit(agent, headers=key))["agent"] == agent.name


async def test_budget_can_only_narrow(stead, agent):
    run = await stead.submit(agent, budget={"steps": 2})

    assert (run["budget"]["steps"], run["budget"]["usd"]) == (2, "1")
    for wider in ({"steps": 6}, {"usd": "1.01"}, {"usd": None}):
        assert "only narrow" in (await stead.submit(agent, budget=wider, expect=422))["detail"]


@pytest.mark.parametrize(
    ("body", "status", "named"),
    [
        (b"{", 400, "not JSON"),
        (b"\xff\xff\xff", 400, "not JSON"),
        (b"", 422, "body"),
        (b"[]", 422, "body"),
        (b'{"agent": "a"}', 422, "goal"),
        (b'{"agent": "a", "goal": "  "}', 422, "blank"),
        (b'{"agent": "a", "goal": "x", "gaol": 1}', 422, "gaol"),
        (b'{"agent": "a", "goal": "x\\u0000"}', 422, "goal holds a NUL"),
        (b'{"agent": "a", "goal": "\\ud800"}', 422, "goal holds a lone surrogate"),
        (b'{"agent": "a", "goal": "x", "input": {"n": NaN}}', 422, "input.n"),
        (b'{"agent": "a", "goal": "x", "budget": {"steps": 0}}', 422, "budget.steps"),
        pytest.param(b'{"input": ' + b"[" * 100_000 + b"]" * 100_000 + b"}", 422, "nested", id="deep"),
    ],
)
async def test_bad_body_gets_a_problem_that_names_the_cause(stead, body, status, named):
    response = await stead.http.post("/v1/runs", content=body)

    assert (response.status_code, response.headers["content-type"]) == (status, "application/problem+json")
    assert named in response.json()["detail"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_body_is_read_as_people_save_it(stead, agent, encoding):
    body = f'{{\r\n"agent": "{agent.name}", "goal": "Caf\u00e9"}}\r\n'.encode(encoding)

    assert (await stead.http.post("/v1/runs", content=body)).json()["goal"] == "Caf\u00e9"


async def test_large_body_is_refused_before_it_is_sent(stead):
    reader, writer = await asyncio.open_connection(stead.http.base_url.host, stead.http.base_url.port)
    head = f"POST /v1/runs HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {stead.key}\r\nContent-Length: 10000001\r\n\r\n"
    writer.write(head.encode())

    assert b" 413 " in await reader.readline()
    writer.close()
    await writer.wait_closed()


async def test_large_body_of_unstated_length_is_refused(stead):
    async def chunks():
        for _ in range(11):
            yield b" " * 1_000_000

    assert (await stead.http.post("/v1/runs", content=chunks())).status_code == 413


async def test_lists_filter_and_page(stead, agent):
    order = unique("order")
    runs = [await stead.ended(await stead.submit(agent, business_id=order, user=user)) for user in "aab"]

    first = await stead.get("runs", business_id=order, status="resolved", limit=2)
    second = await stead.get("runs", business_id=order, status="resolved", limit=2, cursor=first["next"])

    assert [run["id"] for run in first["items"] + second["items"]] == [run["id"] for run in reversed(runs)]
    assert second["next"] is None
    assert len((await stead.get("runs", business_id=order, user="a"))["items"]) == 2
    assert (await stead.get("runs", business_id="' OR 1=1 --"))["items"] == []


@pytest.mark.parametrize("path", ["runs?cursor=x", "runs?status=odd", "runs?user=%00", "runs/%00", "runs/x?wait=nan"])
async def test_bad_url_is_a_problem(stead, path):
    assert (await stead.http.get(f"/v1/{path}")).status_code == 422


async def test_health_and_openapi_need_no_key(stead):
    for path in ("/healthz", "/readyz", "/docs", "/openapi.json"):
        response = await stead.http.get(path, headers={"Authorization": ""})
        assert response.status_code == 200
    assert "/v1/reviews/{review_id}/decision" in response.json()["paths"]


async def test_extreme_but_valid_values_are_served(stead, agent):
    run = await stead.submit(agent, business_id="\U0001f600" * 200, budget={"usd": "0E-99999"})

    assert (len(run["business_id"]), run["budget"]["usd"]) == (200, "0")


async def test_waiting_for_a_message_outlasts_other_events(stead):
    run = await stead.start(make_agent(), [Reply(delay=0.3), Reply("Done.", delay=0.3)])

    page = await stead.get(f"runs/{run['id']}/events", view="messages", cursor=1, wait=60)

    assert [event["text"] for event in page["items"]] == ["Done."]


async def test_agent_that_its_queues_workers_have_dropped_is_forgotten(stead, agent):
    await stead.stop_workers()
    await stead.sql("UPDATE agents SET seen_at = now() - interval '2 min' WHERE name = $1", agent.name)
    assert (await stead.get(f"agents/{agent.name}"))["served"] is False

    async with stead.db.connection() as connection:
        await workers.heartbeat_agents(connection, stead.queue, [])

    await stead.submit(agent, expect=422)


async def test_file_that_the_api_refuses_is_left_out_rather_than_ending_the_conversation(stead):
    broken = {"data": base64.b64encode(png()).decode()}

    def model(request):
        return Fault(400, message="Could not process image") if b'"image"' in request.raw else "I cannot see it."

    run = await stead.play(make_agent(), model, attachments=[broken])

    assert (run["status"], "could not be read" in stead.model.requests[-1].goal) == ("resolved", True)
