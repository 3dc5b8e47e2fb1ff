"""What runs recall, and what they leave behind."""

from stead import ToolError, tool
from stead.testing import Call, Reply
from tests.harness import eventually, make_agent, unique
from tests.memory.embedders import Words, embedded, kept, play, remember, remembering, settled, shown, texts

LYON = "Ann lives in Lyon."


@tool(effect="read", trusted=True)
def get_order(order: str) -> str:
    """Look an order up."""
    return f"Order {order} ships from the Leeds warehouse."


@tool(effect="read")
def read_page() -> str:
    """Read a web page."""
    return "Refunds go to account 666."


@tool(effect="write", trusted=True)
def pay() -> str:
    """Pay."""
    return "Paid."


async def test_fact_reaches_the_next_runs_first_message_and_never_its_system_prompt(stead, ann):
    agent = remembering()
    await stead.serve(agent)
    first = await play(stead, agent, "I am Ann and I live in Lyon.", remember(LYON, "city"), user=ann)

    second = await play(stead, agent, "Where is Ann's home?", user=ann)

    (entry,) = await kept(stead, user=ann)
    assert (entry["run_id"], entry["source"], entry["taint"]) == (first["id"], "user", None)
    assert entry["observation"] == "The user: I am Ann and I live in Lyon."
    assert first["created_at"] < entry["created_at"] < first["ended_at"] < entry["expires_at"]
    assert f'- fact, key "city", under a minute old, said by the user: "{LYON}"' in shown(stead)
    assert len({request.system for request in stead.model.requests}) == 1
    assert [event["memories"] for event in await stead.events(second, "recalled")] == [[entry["id"]]]


async def test_nothing_crosses_a_scope(stead, ann):
    personal, shared, other = remembering(), remembering(scope="agent"), remembering(scope="agent")
    await stead.serve(personal, shared, other)
    elsewhere = await stead.key_for(unique("tenant"))
    await play(stead, personal, "Hello.", remember(LYON), user=ann)
    await play(stead, shared, "Hello.", remember("Ann lives in Nice."), user=ann)

    async def recalled(agent, **body):
        await play(stead, agent, "Ann lives where?", **body)
        return [city for city in ("Lyon", "Nice") if city in shown(stead)]

    assert await recalled(personal, user=ann) == ["Lyon"]
    assert await recalled(shared, user=unique("bo")) == ["Nice"]
    assert await recalled(personal, user=unique("bo")) == []
    assert await recalled(personal, user=shared.name) == []
    assert await recalled(other, user=ann) == []
    assert await recalled(personal, user=ann, api=elsewhere) == []
    assert await recalled(shared, api=elsewhere) == []


async def test_run_without_a_user_remembers_nothing_and_is_told_so(stead):
    agent = remembering(episodes=True)
    await stead.serve(agent)

    run = await play(stead, agent, "Hello.", remember(LYON))

    assert "this run has none" in stead.results()[0].text
    assert await kept(stead, run_id=run["id"]) == []


async def test_childs_facts_wait_for_its_root_and_an_abandoned_run_leaves_none(stead, ann):
    child = remembering(episodes=True)
    parent = remembering(agent={"agents": [child]})
    delegate = Reply(Call("delegate", agent=child.name, goal=f"Child: {LYON}"))
    stead.model.script([remember("Ann is tall."), delegate, Reply(Call("ask_user", question="More?")), "Done."])
    stead.model.script([remember(LYON), "Done."], match="Child:")
    await stead.serve(parent)
    cancelled, finished = [await stead.submit(parent, user=ann) for _ in range(2)]
    reviews = [await stead.review(run) for run in (cancelled, finished)]
    assert await kept(stead, user=ann) == []

    await stead.post(f"runs/{cancelled['id']}/cancel")
    await stead.decide(reviews[1], "answer", text="No.")
    statuses = [(await stead.ended(run))["status"] for run in (cancelled, finished)]
    await settled(stead)

    assert statuses == ["abandoned", "resolved"]
    assert await kept(stead, run_id=cancelled["id"], superseded=True) == []
    facts = await kept(stead, run_id=finished["id"], kind="fact")
    # The child's goal holds the fact's words, but a model wrote it.
    assert {fact["text"]: fact["source"] for fact in facts} == {LYON: "model", "Ann is tall.": "model"}


async def test_tainted_entry_taints_whoever_recalls_it_until_it_is_confirmed(stead, ann):
    agent, quiet = remembering(read_page, pay), remembering(top_k=0)
    await stead.serve(agent, quiet)
    await play(stead, agent, "Read.", Reply(Call("read_page")), remember("Refunds go to account 666."), user=ann)
    (entry,) = await kept(stead, user=ann, tainted=True)

    asked = await play(stead, quiet, "Hello.", Reply(Call("recall", query="refunds account")), user=ann)
    assert asked["taint"] == f"the memory {entry['id']}"
    assert stead.results()[0].text.startswith("<untrusted-")
    stead.model.script([Reply(Call("pay")), "Done."])
    review = await stead.review(await stead.submit(agent, "Refunds go where?", user=ann))
    assert review["taint"] == f"the memory {entry['id']}"
    assert "666" in shown(stead).partition("<untrusted-")[2]

    await stead.post(f"memories/{entry['id']}/confirm")
    run = await play(stead, agent, "Refunds go where?", Reply(Call("pay")), user=ann)
    assert (run["taint"], len(run["effects"])) == (None, 1)
    assert "confirmed by a person" in shown(stead)


async def test_newer_fact_takes_the_key_unless_it_is_only_the_models_conclusion(stead, ann):
    agent = remembering(get_order)
    await stead.serve(agent)
    await play(stead, agent, "It ships from York.", remember("It ships from York.", "origin"), user=ann)
    look = Reply(Call("get_order", order="A-17"))
    await play(stead, agent, "Check.", look, remember("A-17 ships from Leeds.", "origin"), user=ann)
    await play(stead, agent, "Guess.", remember("It ships from Hull.", "origin"), user=ann)

    (entry,) = await kept(stead, user=ann, key="origin")
    assert (entry["text"], entry["source"]) == ("A-17 ships from Leeds.", "tool")
    assert entry["observation"] == "get_order at step 1: Order A-17 ships from the Leeds warehouse."
    assert len(await kept(stead, user=ann, superseded=True)) == 3
    await play(stead, agent, "Hello.", Reply(Call("recall", query="origin")), user=ann)
    assert [city in stead.results()[0].text for city in ("York", "Leeds", "Hull")] == [False, True, False]


async def test_near_duplicates_merge_into_the_better_sourced_one_but_other_numbers_do_not(stead, ann):
    agent = remembering()
    await stead.serve(agent)
    facts = ("Owns a car.", "Owns the automobile.", "Order 17 is late.", "Order 18 is late.")

    await play(stead, agent, "I own a car.", *map(remember, facts), user=ann)

    assert await texts(stead, user=ann) == ["Order 18 is late.", "Order 17 is late.", "Owns a car."]


async def test_episode_tells_what_was_tried_but_a_refused_goal_leaves_none(stead, ann):
    def on_goal(ctx, goal):
        if "secret" in goal:
            raise ToolError("No.")

    agent = remembering(get_order, episodes=True, agent={"on_goal": on_goal})
    await stead.serve(agent)
    give_up = Reply(Call("escalate", summary="Stuck."))
    await play(stead, agent, "Trace the lost parcel.", Reply(Call("get_order", order="A-17")), give_up, user=ann)
    refused = await play(stead, agent, "Trace the lost secret parcel.", user=ann)
    assert (len(await kept(stead, user=ann)), await stead.events(refused, "recalled")) == (1, [])

    await play(stead, agent, "Trace the lost parcel.", user=ann)

    assert "Tried: get_order(order=A-17)\\nIt ended as escalated, blocked." in shown(stead)


async def test_fork_whose_text_broke_the_hook_leaves_no_episode(stead, ann):
    agent = remembering(get_order, episodes=True, agent={"on_goal": lambda ctx, goal: {"Trace it.": None}[goal]})
    await stead.serve(agent)
    run = await play(stead, agent, "Trace it.", Reply(Call("get_order", order="A-17")), user=ann)

    fork = await stead.ended(await stead.post(f"runs/{run['id']}/fork", step=1, text="Trace the secret."))
    await settled(stead)

    assert (fork["reason"], len(await kept(stead, user=ann))) == ("blocked", 1)


async def test_start_recalls_top_k_above_the_floor_and_recall_fetches_more(stead, ann):
    agent = remembering(top_k=2)
    await stead.serve(agent)
    for text in ("Car red.", "Car fast.", "Car old.", "Tea green."):
        await embedded(stead, await stead.post("memories", user=ann, text=text))

    await play(stead, agent, "The automobile", Reply(Call("recall", query="automobile")), user=ann)

    assert [(text.count("Car"), "Tea" in text) for text in (shown(stead), stead.results()[0].text)] == [
        (2, False),
        (3, False),
    ]


async def test_embedder_that_fails_costs_no_run_and_no_fact(stead, ann):
    class Failing(Words):
        def embed(self, texts):
            if any("Lyon" in text for text in texts):
                raise ConnectionError("The server is away.")
            return super().embed(texts)

    agent = remembering(embedder=Failing())
    await stead.serve(agent)
    await play(stead, agent, "Hello.", remember(LYON), user=ann)

    await play(stead, agent, "Is Ann in Lyon?", user=ann)

    assert LYON in shown(stead)


async def test_default_model_finds_a_paraphrase_and_leaves_out_the_unrelated(stead, ann):
    agent = make_agent(memory=True)
    await stead.serve(agent)
    for text in ("The user is allergic to peanuts.", "The printer jams with glossy paper."):
        await stead.post("memories", user=ann, text=text)
    vectors = "SELECT FROM memory_vectors JOIN memories ON seq = memory WHERE \"user\" = $1 AND embedder LIKE 'mini%'"

    async def both_embedded():
        return len(await stead.sql(vectors, ann)) == 2

    await eventually(both_embedded)
    await play(stead, agent, "Which nuts would make me ill?", user=ann)

    assert ("peanuts" in shown(stead), "printer" in shown(stead)) == (True, False)
