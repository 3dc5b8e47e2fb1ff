"""Expiry, lost starts, changed embedders, and what memory needs of its surroundings."""

import subprocess
import sys

import pytest

from stead import Memory, SteadError
from stead.engine.janitor import sweep
from stead.memory import embedding
from stead.store import memory_index
from stead.store.database import Database
from stead.store.migrate import migrate
from stead.worker.loading import load_agents
from tests.harness import eventually, make_agent
from tests.memory.embedders import Words, embedded, kept, play, remember, remembering, settled, shown, texts


async def test_expired_entry_is_not_recalled_and_the_janitor_deletes_it(stead, ann):
    agent = remembering(lifetime=0.001)
    services = await stead.serve(agent)
    await play(stead, agent, "Hello.", remember("Ann lives in Lyon."), user=ann)

    await play(stead, agent, "Ann lives in Lyon.", user=ann)

    assert (shown(stead), await kept(stead, user=ann, superseded=True)) == ("", [])
    assert len(await stead.sql('SELECT FROM memories WHERE "user" = $1', ann)) == 1
    await sweep(services, stead.queue)
    assert await stead.sql('SELECT FROM memories WHERE "user" = $1', ann) == []


async def test_janitor_starts_a_lost_consolidation_unless_its_user_was_forgotten(stead, ann, monkeypatch):
    async def lost(run):
        """Temporal took the request, and then lost the workflow."""

    async def both_started():
        return len(await stead.sql(f"SELECT FROM consolidations WHERE started_at IS NOT NULL AND {ours}", ids)) == 2

    agent, ours = remembering(), "run_id = ANY($1)"
    stead.model.script([remember("Likes tea."), "Done."])
    services = await stead.serve(agent)
    with monkeypatch.context() as patch:
        patch.setattr(stead.temporal, "start_consolidation", lost)
        ids = [(await stead.submit(agent, user=user))["id"] for user in (ann, f"not-{ann}")]
        await eventually(both_started)
    await stead.http.delete("/v1/memories", params={"user": f"not-{ann}"})
    await stead.sql(f"UPDATE consolidations SET started_at = now() - interval '2 minutes' WHERE {ours}", ids)

    await sweep(services, stead.queue)
    await settled(stead)

    assert [await texts(stead, run_id=run_id) for run_id in ids] == [["Likes tea."], []]


async def test_new_embedder_is_given_the_entries_of_its_own_scope_only(stead):
    seen = []

    class Longer(Words):
        def embed(self, texts):
            seen.extend(texts)
            return [[*vector, 0] for vector in super().embed(texts)]

    before, other = remembering(scope="agent"), remembering(scope="agent")
    await stead.serve(before, other)
    for agent, text in ((other, "Tea green."), (before, "Car red.")):
        await embedded(stead, await stead.post("memories", agent=agent.name, text=text))
    await stead.stop_workers()

    after = remembering(scope="agent", embedder=Longer(), agent={"name": before.name})
    await stead.serve(after)
    await eventually(lambda: stead.sql("SELECT FROM memory_vectors WHERE embedder = 'words/513'"))
    await play(stead, after, "The automobile", user="anyone")

    assert ("Car red." in shown(stead), "Tea green." in seen) == (True, False)


@pytest.mark.parametrize(
    ("vectors", "complaint"), [([], "0 vectors for 1 texts"), ([[]], "one length"), ([[float("nan")]], "not finite")]
)
async def test_worker_with_a_broken_embedder_does_not_start(stead, vectors, complaint):
    embedder = Words()
    embedder.embed = lambda texts: vectors

    with pytest.raises(SteadError, match=f"The embedder words failed.*{complaint}"):
        await stead.serve(remembering(embedder=embedder))


async def test_database_that_cannot_have_pgvector_migrates_and_only_memory_is_refused(stead, servers):
    await stead.sql("CREATE ROLE plain")
    await stead.sql("CREATE DATABASE plain OWNER plain")
    url = "/plain".join(servers.postgres.url.rsplit("/stead", 1))
    db = await Database.connect(f"{url}{'&' if '?' in url else '?'}role=plain")
    try:
        assert "002_memory.sql" in await migrate(db)
        with pytest.raises(SteadError, match=r"Memory needs pgvector.*CREATE EXTENSION vector"):
            await memory_index.ensure(db)
    finally:
        await db.close()


async def test_agent_without_memory_is_offered_none_and_leaves_no_work(stead, ann):
    run = await stead.play(make_agent(), ["Done."], user=ann)

    assert not {"remember", "recall"} & set(stead.model.requests[0].tools)
    assert await stead.sql("SELECT FROM consolidations WHERE run_id = $1", run["id"]) == []


async def test_worker_without_fastembed_says_what_memory_needs(stead, monkeypatch):
    monkeypatch.setitem(sys.modules, "fastembed", None)
    monkeypatch.setattr(embedding, "_load", embedding._load.__wrapped__)

    with pytest.raises(SteadError, match=r"needs fastembed and onnxruntime.*Memory\(embedder="):
        await stead.serve(make_agent(memory=True))


def test_neither_the_processes_nor_a_declaration_import_the_model():
    code = "import sys, stead.worker.serve, stead.api.app; stead.Memory(); print('fastembed' in sys.modules)"

    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


@pytest.mark.parametrize(
    "options", [{"scope": "tenant"}, {"top_k": -1}, {"floor": 2}, {"lifetime": 0}, {"episodes": 1}, {"embedder": Words}]
)
def test_bad_option_is_named(options):
    with pytest.raises(SteadError, match=f"`{next(iter(options))}` must be"):
        Memory(**options)


def test_yaml_takes_true_or_settings(tmp_path):
    def memory(value):
        (tmp_path / "a.yaml").write_text(f"model: claude-sonnet-5-5\ninstructions: Help.\nmemory: {value}\n")
        return load_agents(str(tmp_path / "a.yaml"))[1][0].memory

    assert (memory("true").scope, memory("{scope: agent}").scope, memory("false")) == ("user", "agent", None)
    with pytest.raises(SteadError, match="no setting `topk`"):
        memory("{topk: 3}")
    with pytest.raises(SteadError, match="`memory` must be True or"):
        memory("agent")
