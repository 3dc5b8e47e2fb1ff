import base64
import dataclasses
import re
import sys
from contextlib import asynccontextmanager
from decimal import Decimal

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from stead import MCP, Ask, Context, Image, Memory, Partial, Tool, ToolError, tool
from stead.core.errors import SteadError
from stead.evals.cases import Case
from stead.evals.replay.recording import as_text, case_of
from stead.testing import Call, Reply
from tests.bank import Bank
from tests.harness import ENDED, make_agent, unique
from tests.model.exchange import png

PNG = png()


class Shop:
    """An agent in which every piece of user code says that it ran."""

    def __init__(self):
        self.ran, self.name = [], unique("shop")

    def agent(self, limit=50, description="Look an order up.", **options):
        def ran(what, value=None):
            self.ran.append(what)
            return value

        @asynccontextmanager
        async def lifespan():
            yield ran("lifespan", {"gold": True})

        @tool(effect="read", trusted=True, description=description)
        def look(order: str) -> dict:
            if ran("look", order) == "gone":
                raise ToolError("No such order.")
            return {"order": order, "paid": 120, "email": "a17@example.com"}

        @tool(effect="irreversible", trusted=True, approval=lambda _, a: "never" if a["amount"] <= limit else "always")
        def refund(ctx: Context, amount: Decimal, why: str = "") -> str:
            """Refund."""
            return ran("refund", f"Refunded {amount}.")

        @tool(effect="write", trusted=True, approval=lambda ctx, _: "never" if ctx.deps["gold"] else "always")
        def gift() -> Partial:
            """Send gifts."""
            return ran("gift", Partial("One was sent.", "The other was not."))

        @refund.preview
        def preview(ctx, arguments):
            if ran("preview", arguments["amount"]) > 120:
                raise ToolError("That is more than was paid.")
            return "Fine."

        refund.check(lambda ctx, arguments, result: ran("check"))
        refund.reconcile(lambda ctx, arguments: ran("reconcile"))

        def verify(ctx, answer):
            if ran("verify", answer) == "Draft.":
                raise ToolError("Finish it.")

        hooks = {"on_goal": lambda *_: ran("on_goal"), "on_answer": lambda *_: ran("on_answer"), "verify": verify}
        return make_agent(look, refund, gift, name=self.name, lifespan=lifespan, **hooks, **options)


TURNS = [
    Reply("Looking.", Call("look", order="gone"), Call("look", order="A-17")),
    Reply(Call("refund", amount=500)),
    Reply(Call("refund", amount=12, why="late"), Call("gift")),
    Reply(Call("ask_user", question="The kettle too?")),
    Reply(Call("refund", amount=100)),
    "Draft.",
    "Done.",
]


async def recorded(stead, agent, turns, ruling=None, **body):
    """A real run, with every review granted, as the text of a case."""
    run = await stead.start(agent, turns, **body)
    while run["status"] not in ENDED:
        for review in run["reviews"]:
            answer = {"verdict": "answer", "text": "Yes."} if review["kind"] == "question" else ruling or {}
            await stead.decide(review, **answer)
        run = await stead.run(run, wait=5)
    await stead.stop_workers()
    return as_text(case_of(await stead.get(f"runs/{run['id']}/audit"))[0])


async def test_replay_runs_no_user_code_and_reports_what_changed(stead, evaluate):
    shop = Shop()
    case = await recorded(stead, shop.agent(), TURNS, {"arguments": {"amount": 60}})
    assert set(shop.ran) == {"lifespan", "look", "refund", "gift", "preview", "check", "verify", "on_goal", "on_answer"}
    shop.ran.clear()
    asked = len(stead.model.requests)

    async def replay(agent, **options):
        return (await evaluate(case, agent, **options)).cases[0].trials[0]

    same = await replay(shop.agent())
    assert (same.failures, same.changes, same.output, same.calls_right) == ([], [], "Done.", 7)
    assert [call.result for call in same.calls] == [
        "No such order.",
        '{"order":"A-17","paid":120,"email":"a17@example.com"}',
        "That is more than was paid.",
        "Refunded 12.",
        "One was sent.\nNot done: The other was not.",
        "Yes.",
        "Refunded 60.",
    ]

    reworded = await replay(shop.agent(description="Fetch it.", instructions="Be brief."), fail_on_change=True)
    assert reworded.departure is None and not reworded.passed
    assert reworded.changes == [
        f"{shop.name}: the system prompt changed:\n-Help the customer.\n+Be brief.",
        f"{shop.name}: the description of look changed:\n-Look an order up.\n+Fetch it.",
    ]

    looser, stricter = await replay(shop.agent(limit=200)), await replay(shop.agent(limit=10))
    assert looser.failures == ['Departs at step 5: refund {"amount":100} no longer waits for a person.']
    assert stricter.failures[0] == 'Departs at step 3: refund {"amount":12,"why":"late"} now waits for a person.'
    assert (shop.ran, len(stead.model.requests)) == ([], asked)


async def test_replay_calls_the_instructions_function_or_else_takes_the_recorded_text(stead, evaluate):
    shop = Shop()
    agent = shop.agent(instructions=lambda ctx: f"Gold: {ctx.deps['gold']}.")
    case = await recorded(stead, agent, ["Done."])

    async def changes(agent):
        trial = (await evaluate(case, agent)).cases[0].trials[0]
        assert trial.failures == []
        return trial.changes

    assert await changes(agent) == []
    assert await changes(shop.agent(instructions=lambda ctx: {}[ctx.tenant])) == []
    assert await changes(shop.agent(instructions=lambda ctx: f"Serve {ctx.tenant}.")) == [
        f"{shop.name}: the system prompt changed:\n-Gold: True.\n+Serve default."
    ]


async def test_live_model_gets_recorded_results_and_is_stopped_where_it_strays(stead, evaluate, model):
    shop = Shop()
    first = Reply(Call("look", order="A-17"))
    case = await recorded(stead, shop.agent(), [first, Reply(Call("refund", amount=12, why="late")), "Done."])
    shop.ran.clear()

    stead.model.script([first, Reply(Call("refund", amount="12.00", why="tardy")), "All done."])
    assert (await evaluate(case + "ignore_arguments: why\n", shop.agent(), model=model)).cases[0].failures == []
    assert stead.results()[0].text == "Refunded 12."

    stead.model.script([first, Reply(Call("gift"), Call("refund", amount=40))])
    report = await evaluate(case, shop.agent(), model=model)
    expected = 'Departs at step 2: it called gift {}, where the recording has refund {"amount":12,"why":"late"}.'
    assert (report.cases[0].failures, report.summary.tool_accuracy) == ([expected], 1 / 3)
    assert shop.ran == []


async def test_eval_catches_the_regression_that_an_improved_description_causes(stead, evaluate, model):
    """The fake model believes what it reads, as a real one does."""
    paid = []

    def agent(description):
        @tool(effect="write", description=description)
        def refund(amount: int) -> str:
            paid.append(amount)
            return "Refunded."

        return make_agent(refund, name=name)

    def literal(request):
        in_cents = "cents" in request.body["tools"][0]["description"]
        return "Done." if request.turn else Reply(Call("refund", amount=1200 if in_cents else 12))

    name = unique("agent")
    case = await recorded(stead, agent("Refund whole dollars."), literal, goal="Refund $12.")
    assert (await evaluate(case, agent("Refund whole dollars."), model=model)).acceptable

    report = await evaluate(case, agent("Refund an exact amount, down to cents."), model=model)
    assert not report.acceptable
    assert report.cases[0].failures == [
        'Departs at step 1: it called refund {"amount":1200}, where the recording has refund {"amount":12}.'
    ]
    assert paid == [12]


async def test_plans_sub_agents_files_and_long_results_replay(stead, evaluate):
    ran = []

    @tool(effect="read")
    def fetch(what: str) -> object:
        """Fetch."""
        ran.append(what)
        return {"long": "x" * 20_000 + "needle", "picture": Image(PNG)}.get(what, {"next": "picture"})

    def child_turn(request):
        if request.turn == 1:
            handle = re.search(r"res_\w+", request.results[0].text)[0]
            return Reply(Call("read_result", handle=handle, offset=20_000))
        return "Found." if request.turn else Reply(Call("fetch", what="long"))

    child = make_agent(fetch)
    parent = make_agent(fetch, agents=[child], strategy="plan")
    steps = [{"tool": "fetch", "arguments": {"what": what}} for what in ("index", {"$step": 1, "path": "next"})]
    turns = [Reply(Call("propose_plan", steps=steps)), Reply(Call("delegate", agent=child.name, goal="Dig.")), "Done."]
    files = [{"name": "it's.txt", "text": "a\nb"}, {"name": "p.png", "data": base64.b64encode(PNG).decode()}]

    def turn(request):
        return child_turn(request) if "Dig." in request.goal else turns[request.turn]

    case = await recorded(stead, parent, turn, attachments=files)
    assert yaml.safe_load(case)["attachments"] == files
    (trial,) = (await evaluate(case, parent)).cases[0].trials
    assert (trial.failures, trial.calls[-1].result) == ([], "needle")

    schema = {"properties": {"url": {"type": "string"}}, "required": ["url"]}
    renamed = Tool.from_schema(name="fetch", description="", input_schema=schema, handler=print, effect="read")
    changed = dataclasses.replace(parent, agents=[dataclasses.replace(child, tools=[renamed])])
    (failure,) = (await evaluate(case, changed)).cases[0].failures
    assert failure.startswith(
        f'Departs in the sub-agent {child.name} at step 1: fetch {{"what":"long"}} is now refused'
    )
    assert ran == ["index", "picture", "long"]


async def test_mcp_server_is_not_even_started(stead, evaluate, tmp_path):
    @tool(effect="irreversible")
    def send(to: str) -> str:
        """Send."""
        return "Sent."

    agent = make_agent(send)
    case = await recorded(stead, agent, [Reply(Call("send", to="x")), "Done."])
    server = MCP(command=[sys.executable, "-c", "import sys; open(sys.argv[1], 'w')", str(tmp_path / "started")])
    (trial,) = (await evaluate(case, dataclasses.replace(agent, tools=[server]))).cases[0].trials
    assert (trial.failures, trial.changes, trial.calls[0].result, trial.calls[0].asked) == ([], [], "Sent.", True)
    assert not (tmp_path / "started").exists()


async def test_agent_with_memory_replays_without_its_embedder(stead, evaluate):
    class Embedder:
        name = "counted"

        def embed(self, texts):
            embedded.extend(texts)
            return [[1.0, 0.0] for _ in texts]

    embedded, turns = [], [Reply(Call("remember", fact="Likes tea."), Call("recall", query="tea")), "Noted."]
    agent = make_agent(memory=Memory(embedder=Embedder()))
    case = await recorded(stead, agent, turns, goal="I like tea.", user=unique("user"))
    embedded.clear()
    report = await evaluate(case, agent, repeat=3, concurrency=1)
    assert [trial.calls[1].result for trial in report.cases[0].trials] == ["Nothing relevant is remembered."] * 3
    assert (report.acceptable, report.changes, embedded) == (True, [], [])


async def test_cancelled_run_is_followed_as_far_as_it_went(stead, evaluate):
    shop = Shop()
    run = await stead.start(shop.agent(), [Reply(Call("refund", amount=100))])
    await stead.review(run)
    with pytest.raises(SteadError, match="is still waiting"):
        case_of(await stead.get(f"runs/{run['id']}/audit"))
    await stead.post(f"runs/{run['id']}/cancel")
    await stead.ended(run)
    case, gaps = case_of(await stead.get(f"runs/{run['id']}/audit"))
    assert gaps == ["The run was cut short (cancelled), so a replay follows it only that far."]
    assert (await evaluate(as_text(case), shop.agent())).cases[0].failures == []


@given(st.text(st.sampled_from(" \n\r\t\x85\u2028\ufeff\x1a#:-'\"0é😀a")))
def test_recorded_text_survives_yaml_exactly(text):
    case = Case(name="n", goal="g", input={text: text})
    assert yaml.safe_load(as_text(case))["input"] == {text: text}


async def test_replay_neither_waits_for_a_callback_nor_sleeps(stead, evaluate):
    bank = Bank()
    agent = make_agent(bank.pay, sleep=3600)
    await bank.call_back(stead, result={"paid": 5})
    await bank.call_back(stead, "bob", error="Returned.")
    turns = [
        Reply(Call("pay", to="ann"), Call("pay", to="bob")),
        Reply(Call("sleep", seconds=0.0625, reason="x")),
        "Done.",
    ]
    case = await recorded(stead, agent, turns)

    trial = (await evaluate(case.replace("0.0625", "3600"), agent)).cases[0].trials[0]

    assert trial.failures == []
    assert [call.result for call in trial.calls] == ['{"paid":5}', "Returned.", "You slept for 3600 seconds (1:00:00)."]
    assert len(bank.contexts) == 2


async def test_quorum_with_an_edit_and_a_users_confirmation_are_replayed(stead, evaluate):
    @tool(effect="write", approval=lambda _, arguments: Ask(count=2) if arguments["amount"] > 5 else Ask(user=True))
    def pay(amount: int) -> str:
        """Pay."""
        return f"Paid {amount}."

    agent = make_agent(pay)
    run = await stead.start(agent, [Reply(Call("pay", amount=90), Call("pay", amount=1)), "Done."])
    large, small = await stead.reviews(run, 2)
    await stead.decide(large, arguments={"amount": 80}, text="Less.")
    await (await stead.key_for()).decide(large, text="Agreed.")
    await stead.decide(small)
    await stead.ended(run)
    case, _ = case_of(await stead.get(f"runs/{run['id']}/audit"))

    report = await evaluate(as_text(case), agent)

    assert [trial.failures for result in report.cases for trial in result.trials] == [[]]
