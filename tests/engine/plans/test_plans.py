"""Plan, then execute."""

import threading

import pytest

from stead import Budget, Partial, ToolError, tool
from stead.testing import Call, Reply
from tests.harness import make_agent


def plan(*steps):
    return Reply(Call("propose_plan", steps=[{"tool": name, "arguments": arguments} for name, arguments in steps]))


def result_of(step, path=""):
    return {"$step": step, "path": path}


class Shop:
    def __init__(self, **refund_options):
        self.log = []

        @tool(effect="read")
        def order(id: str) -> dict:
            if id == "missing":
                raise ToolError("No such order.")
            return {"total": 40, "contacts": [{"email": "buyer@example.com"}], "trap": result_of(1)}

        @tool(effect="irreversible", trusted=True, summary="Refund ${amount}", **refund_options)
        def refund(amount: int) -> str:
            self.log.append(amount)
            return "Paid."

        @tool(effect="write", trusted=True)
        def email(to: str) -> str:
            self.log.append(to)
            return "Sent."

        self.refund, self.tools = refund, [order, refund, email]

    def agent(self, *more, **options):
        return make_agent(*self.tools, *more, strategy="plan", **options)


ORDER = ("order", {"id": "A-17"})


async def test_ten_step_plan_takes_two_model_calls(stead):
    @tool(effect="read", trusted=True)
    def add_one(n: int) -> int:
        return n + 1

    steps = [("add_one", {"n": result_of(number) if number else 0}) for number in range(10)]
    run = await stead.play(make_agent(add_one, strategy="plan"), [plan(*steps), "Done."])

    assert (run["status"], len(stead.model.requests), run["usage"]["tool_calls"]) == ("resolved", 2, 10)
    assert stead.results()[0].content[-1]["text"] == "10"


async def test_independent_reads_run_together(stead):
    both = threading.Barrier(2, timeout=30)

    @tool(effect="read", trusted=True)
    def meet(name: str) -> str:
        both.wait()
        return name

    steps = [("meet", {"name": name}) for name in ("a", "b", result_of(1), result_of(2))]
    await stead.play(make_agent(meet, strategy="plan"), [plan(*steps), "Done."])

    assert [block["text"] for block in stead.results()[0].content[1::2]] == ["a", "b", "a", "b"]


async def test_literal_write_planned_before_the_taint_runs_unasked_and_one_from_a_result_asks(stead):
    shop = Shop()
    steps = [ORDER, ("email", {"to": "boss"}), ("email", {"to": result_of(1, "contacts.0.email")})]
    run = await stead.start(shop.agent(), [plan(*steps), "Done."])

    review = await stead.review(run)

    assert (review["kind"], review["arguments"], shop.log) == ("call", {"to": "buyer@example.com"}, ["boss"])
    assert review["taint"] == "order at step 1"


async def test_plan_is_shown_once_and_approves_only_literal_arguments(stead):
    shop = Shop()
    shop.refund.preview(lambda ctx, arguments: f"{arguments['amount']} leaves the account")
    steps = [("email", {"to": "boss"}), ORDER, *(("refund", {"amount": n}) for n in (1, 2, result_of(2, "total")))]
    run = await stead.start(shop.agent(), [plan(*steps), "Done."])

    whole = await stead.review(run)
    assert (whole["kind"], [step["covered"] for step in whole["steps"]]) == ("plan", [False, False, True, True, False])
    assert ("2 leaves the account" in whole["preview"], shop.log) == (True, [])
    await stead.decide(whole)
    later = await stead.review(run)
    assert (later["kind"], later["arguments"], shop.log) == ("call", {"amount": 40}, ["boss", 1, 2])
    await stead.decide(later)

    run = await stead.ended(run)
    assert [effect["review_id"] for effect in run["effects"]] == [None, whole["id"], whole["id"], later["id"]]


async def test_edit_may_change_literal_arguments_and_nothing_else(stead):
    shop = Shop()
    run = await stead.start(shop.agent(), [plan(("refund", {"amount": 100}), ("email", {"to": "a"})), "Done."])
    review = await stead.review(run)

    def steps(*given):
        return {"steps": [{"tool": name, "arguments": arguments} for name, arguments in given]}

    good = [("refund", {"amount": 50}), ("email", {"to": "b"})]
    for bad in (good[:1], good[::-1], [*good, good[0]], [("refund", {"amount": "all"}), good[1]]):
        await stead.decide(review, arguments=steps(*bad), expect=422)
    await stead.decide(review, arguments=steps(*good))
    await stead.ended(run)

    assert shop.log == [50, "b"]
    assert "edited" in stead.results()[0].text


async def test_rejected_plan_runs_nothing(stead):
    shop = Shop()
    run = await stead.start(shop.agent(), [plan(("email", {"to": "a"}), ("refund", {"amount": 1})), "Sorry."])

    await stead.decide(await stead.review(run), "reject", text="Not today.")
    await stead.ended(run)

    assert (shop.log, "Not today." in stead.model.requests[-1].text) == ([], True)


async def test_plan_review_belongs_to_the_group_that_its_step_names(stead):
    run = await stead.start(Shop(reviewers="finance").agent(), [plan(("refund", {"amount": 1})), "Done."])

    assert "finance" in (await stead.decide(await stead.review(run), expect=403))["detail"]


async def test_changed_preview_asks_again_in_a_plan_too(stead):
    shop = Shop()
    shop.refund.preview(lambda ctx, arguments: f"Paid so far: {sum(shop.log)}")
    run = await stead.start(shop.agent(), [plan(("refund", {"amount": 1}), ("refund", {"amount": 2})), "Done."])

    await stead.decide(await stead.review(run))

    assert ((await stead.review(run))["preview"], shop.log) == ("Paid so far: 1", [1])


@pytest.mark.parametrize(
    ("step", "said"),
    [
        (("launch", {}), "Step 2: 'launch' is not one of the tools"),
        (("escalate", {"summary": "x"}), "not one of the tools"),
        (("order", {"id": "not granted"}), "not one of the tools"),
        (("refund", {"amount": "all"}), "Step 2: amount"),
        (("refund", {"amount": result_of(2)}), "earlier step"),
        (("refund", {"amount": result_of(1), "extra": 1}), "extra"),
    ],
)
async def test_plan_is_checked_whole_before_anything_runs(stead, step, said):
    shop = Shop()

    await stead.play(shop.agent(), [plan(("email", {"to": "a"}), step), "Sorry."], tools=["email", "refund"])

    assert (said in stead.results()[0].text, shop.log) == (True, [])


@pytest.mark.parametrize(
    ("failing", "said"),
    [
        (("order", {"id": "missing"}), "No such order."),
        (("order", {"id": result_of(2, "nothing.here")}), "has no nothing.here"),
        (("order", {"id": result_of(2, "trap")}), "is not of type 'string'"),
    ],
)
async def test_failure_stops_the_plan_and_goes_back_to_the_model(stead, failing, said):
    shop = Shop()

    await stead.play(shop.agent(), [plan(("email", {"to": "a"}), ORDER, failing, ("email", {"to": "b"})), "Sorry."])

    (result,) = stead.results()
    assert (result.is_error, shop.log) == (True, ["a"])
    assert said in result.text
    assert "Step 4, email, did not run." in result.text


async def test_step_that_was_partly_done_stops_the_plan(stead):
    @tool(effect="write", trusted=True)
    def notify_all() -> Partial:
        return Partial("Told Ann.", missing="Bob")

    shop = Shop()
    await stead.play(shop.agent(notify_all), [plan(("notify_all", {}), ORDER, ("email", {"to": "a"})), "Sorry."])

    (result,) = stead.results()
    assert (result.is_error, shop.log) == (True, [])
    assert "Step 2, order, did not run." in result.text


async def test_new_plans_are_bounded(stead):
    run = await stead.play(Shop().agent(loops=None), lambda request: plan(("order", {"id": "missing"})))

    assert (run["status"], run["reason"], len(stead.model.requests)) == ("escalated", "blocked", 4)


async def test_plan_beyond_the_budget_does_not_begin(stead):
    shop = Shop()
    steps = [("email", {"to": name}) for name in "abc"]

    run = await stead.play(shop.agent(budget=Budget(tool_calls=2)), [plan(*steps), "An account."])

    assert (run["reason"], shop.log) == ("budget_exhausted", [])


async def test_cancelled_plan_tells_the_next_run_how_far_it_got(stead):
    steps = [("email", {"to": "a"}), ORDER, ("email", {"to": result_of(2, "contacts.0.email")})]
    run = await stead.start(Shop().agent(), [plan(*steps), "Done."])
    await stead.review(run)

    await stead.post(f"runs/{run['id']}/cancel")
    await stead.ended(run)
    await stead.ended(await stead.post(f"runs/{run['id']}/messages", text="How far did you get?"))

    assert "Sent." in stead.results()[0].text
    assert "Step 3, email, failed" in stead.results()[0].text
