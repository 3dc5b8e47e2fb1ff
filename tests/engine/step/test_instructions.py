"""Instructions that a function writes for each run."""

import pytest
from pydantic import BaseModel, field_validator

from stead import SteadError, TransientError
from stead.testing import Call, Reply
from tests.harness import make_agent, unique
from tests.outside import Outside

POLICY = "Be kind to every customer. " * 300


async def test_each_run_keeps_its_own_text_until_it_is_erased(stead):
    asked = []

    async def rules(ctx):
        asked.append(ctx.run_id)
        return f"Rules {len(asked)} for {ctx.user}. {POLICY}"

    user = unique("user")
    agent = make_agent(Outside().send(approval="always"), instructions=rules)
    script = [Reply(Call("send", to="ann"), thinking="Send it."), "Sent.", "You are welcome."]
    run = await stead.start(agent, script, user=user)
    review = await stead.review(run)
    await stead.stop_workers()
    await stead.serve(agent)
    await stead.decide(review)
    first = await stead.ended(run)
    second = await stead.ended(await stead.post(f"runs/{run['id']}/messages", text="Thanks."))

    assert asked == [first["id"], second["id"]]
    systems = [request.system for request in stead.model.requests]
    assert [system.partition(".")[0] for system in systems] == [f"Rules {number} for {user}" for number in (1, 1, 2)]
    assert first["usage"]["cache_read_tokens"] > 0
    assert second["status"] == "resolved"  # The model refuses thinking that was signed under the first text.
    assert first["version"] == second["version"] == (await stead.get(f"agents/{agent.name}"))["version"]
    assert (await stead.get(f"runs/{run['id']}/audit"))["prompt"]["system"] == systems[0]
    assert user not in str(await stead.sql("SELECT body::text FROM instructions UNION SELECT body FROM prompts"))

    await stead.http.delete(f"/v1/users/{user}")
    assert await stead.sql("SELECT FROM instructions WHERE run_id = ANY($1)", asked) == []


async def test_sub_agent_and_fork_get_texts_of_their_own(stead):
    child = make_agent(instructions=lambda ctx: f"Child {ctx.run_id}.")
    parent = make_agent(agents=[child], instructions=lambda ctx: f"Parent {ctx.run_id}.")
    script = [Reply(Call("delegate", agent=child.name, goal="Look.")), "Done."]

    run = await stead.play(parent, script, others={"Look.": ["Seen."]})
    fork = await stead.ended(await stead.post(f"runs/{run['id']}/fork", step=1))

    told = [request.system.partition(".")[0] for request in stead.model.requests]
    assert told == [f"Parent {run['id']}", f"Child {run['children'][0]}", f"Parent {run['id']}", f"Parent {fork['id']}"]


async def test_failing_function_ends_the_run_with_the_cause(stead, monkeypatch):
    class Ticket(BaseModel):
        kind: str

        @field_validator("kind")
        @classmethod
        def _known(cls, kind):
            if kind == "invalid":
                raise ValueError("no such kind")
            return kind

    attempts = []

    def rules(ctx):
        attempts.append(ctx.input.kind)
        if ctx.input.kind == "away":
            raise TransientError("The rules' server is away.")
        return {"nothing": None, "blank": " ", "huge": "x" * 400_001}[ctx.input.kind]

    causes = {
        "crash": "failed: KeyError: 'crash'",
        "away": "failed: The rules' server is away.",
        "nothing": "must return a text, and returned NoneType",
        "blank": "returned a blank text",
        "huge": "the limit is 400,000",
        "invalid": "no such kind",
    }
    monkeypatch.setattr("stead.engine.step.opening.backoff", lambda number: 0.01)
    agent = make_agent(instructions=rules, input=Ticket)
    await stead.serve(agent)

    runs = {kind: await stead.submit(agent, input={"kind": kind}) for kind in causes}

    for kind, cause in causes.items():
        ended = await stead.ended(runs[kind])
        assert (ended["status"], ended["reason"]) == ("escalated", "blocked")
        assert cause in ended["detail"]
    assert sorted(attempts) == ["away", "away", "away", "blank", "crash", "huge", "nothing"]
    assert stead.model.requests == []


def test_function_must_take_the_context():
    with pytest.raises(SteadError, match=r"`instructions` must take \(ctx\)"):
        make_agent(instructions=lambda: "Help.")
