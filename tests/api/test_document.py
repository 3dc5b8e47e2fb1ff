"""schemathesis, with all its checks, against the served API.

For longer, and with its stateful phase: `FUZZ_OPTIONS="-n 100 --seed 4" pytest tests/api/test_document.py --timeout 0`.
"""

import asyncio
import json
import os
import re
import shlex
import sys
from contextlib import AsyncExitStack, nullcontext
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from stead.api.app import serving
from stead.store.database import Database
from stead.testing import FakeModel
from tests.api.world import furnish
from tests.harness import Harness, unique
from tests.loopback import Site

# A 422 for valid data is judged by the stricter check in fuzzing.py.
CONFIG = """
[checks.positive_data_acceptance]
expected-statuses = ["2xx", "403", "404", "409", "422", "429"]
"""


@pytest.fixture
async def apart(service):
    """An API on a database of its own, so that no other test's worker acts on what the fuzzer makes."""
    name = unique("fuzzed").replace("-", "_")
    async with service.db.connection() as connection:
        await connection.execute(f"CREATE DATABASE {name}")
    url = urlsplit(service.settings.database_url)._replace(path=f"/{name}").geturl()
    async with AsyncExitStack() as stack:
        model, site = stack.enter_context(FakeModel()), stack.enter_context(Site())
        settings = service.settings.model_copy(update={"database_url": url, "webhook_allow": [site.host]})
        db = await Database.connect(url, key=settings.encryption_key)
        stack.push_async_callback(db.close)
        served = await stack.enter_async_context(serving(settings, "127.0.0.1", 0, service.temporal))
        stead = Harness(served, settings, service.temporal, model, db)
        stack.push_async_callback(stead.close)
        yield stead, site


@pytest.mark.slow
async def test_api_keeps_to_its_document_and_never_answers_5xx(apart, tmp_path, monkeypatch):
    stead, site = apart
    # The fuzzer makes up URLs, and nothing may be sent to those.
    monkeypatch.setattr("stead.worker.serve.delivering", lambda *_: nullcontext())
    _, agents, things = zip(*[await furnish(stead, site.url) for _ in range(2)], strict=True)
    stead.model.script(lambda request: "Done.")
    await stead.serve(*agents)
    (tmp_path / "schemathesis.toml").write_text(CONFIG)
    hooks = {"SCHEMATHESIS_HOOKS": str(Path(__file__).with_name("fuzzing.py"))}
    options = shlex.split(os.environ.get("FUZZ_OPTIONS", "-n 5 --seed 1 --phases coverage,fuzzing"))

    process = await asyncio.create_subprocess_exec(
        *(Path(sys.executable).with_name("st"), "run", f"{stead.url}/openapi.json", "--checks", "all", *options),
        *("--header", f"Authorization: Bearer {stead.key}", "--max-redirects", "0", "--request-timeout", "60"),
        *("--suppress-health-check", "too_slow", "--max-response-time", "60", "--no-color"),
        cwd=tmp_path,
        env={**os.environ, **hooks, "FUZZ_THINGS": json.dumps(things), "FUZZ_ENDPOINT": site.url},
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    try:
        print((await process.communicate())[0].decode())
    finally:
        if process.returncode is None:
            process.kill()

    assert process.returncode == 0
    # It got past 404 and 422, to where things change.
    made = {row["type"] for row in await stead.sql("SELECT DISTINCT type FROM events")}
    assert made >= {"forked", "hold", "erased", "undo_requested"}
    assert await stead.sql("SELECT FROM runs WHERE tenant = 'default' AND status = 'resolved'")
    assert await stead.sql("SELECT id FROM runs WHERE reason = 'internal_error'") == []
    assert stead.model.refused == []


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"untrusted": "no"}, "untrusted must be true or false"),
        ({"budget": {"steps": True}}, "budget.steps must be a number"),
        ({"budget": {"seconds": "5"}}, "budget.seconds must be a number"),
        ({"attachments": [{"data": "é"}]}, "not base64"),
        ({"goal": "\ufeff\x1f "}, "must not be blank"),
        ({"budget": {"steps": 5.0, "usd": "0.10"}, "input": True}, "There is no agent"),
    ],
)
async def test_body_is_taken_as_the_document_types_it(stead, body, cause):
    assert cause in (await stead.submit("nobody", expect=422, **body))["detail"]


async def test_document_states_bounds_in_json_schemas_own_words(stead):
    """Pydantic writes its own word for a bound that follows a validator, and every reader skips it."""
    assert re.findall(r'"(?:[gl][te]|m(?:in|ax)_length)":[^,]+', (await stead.http.get("/openapi.json")).text) == []


async def test_405_names_every_method_and_a_number_is_not_a_time(stead):
    assert (await stead.http.patch("/v1/memories")).headers["allow"] == "DELETE, GET, POST"
    assert "give a time like" in (await stead.http.get("/v1/stats?since=7")).json()["detail"]
