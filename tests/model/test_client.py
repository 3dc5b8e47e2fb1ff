"""How each failure of the API is sorted."""

import pytest

from stead.core import blocks
from stead.core.budget import Tariff
from stead.core.errors import SteadError
from stead.local import ports
from stead.model.messages_api import MessagesModel
from stead.model.prompt import Prompt
from stead.model.protocol import ModelFailure, ModelRequest
from stead.testing import FakeModel, Fault

PROMPT = Prompt(
    model="claude-sonnet-5-5", system="Help.", tools=[], versions={}, tariff=Tariff.flat(None), context_tokens=0
)
REQUEST = ModelRequest(
    purpose="step", prompt=PROMPT, messages=[blocks.from_user([blocks.text("Hello.")])], max_tokens=100
)


@pytest.fixture(scope="module")
def fake():
    with FakeModel() as model:
        yield model


async def failure_at(url):
    model = MessagesModel(api_key="test", base_url=url)
    with pytest.raises(ModelFailure) as raised:
        await model.call(REQUEST)
    await model.close()
    return raised.value


@pytest.mark.parametrize(
    ("fault", "kind", "billed"),
    [
        (Fault(400), "permanent", False),
        (Fault(402), "spend_cap", False),
        *((Fault(status), "access", False) for status in (401, 403, 404)),
        *((Fault(status), "transient", False) for status in (408, 409, 429, 500, 502, 504, 529)),
        (Fault(429, error_code="enforced_spend_limit_reached"), "spend_cap", False),
        (Fault(429, error_code="contract_spend_limit_reached", retry_after=1), "spend_cap", False),
        (Fault(413), "overflow", False),
        (Fault(400, message="prompt is too long: 9 tokens > 8 maximum"), "overflow", False),
        (Fault(400, message="Invalid `signature` in `thinking` block"), "signature", False),
        (Fault.mid_stream(), "transient", True),
        (Fault.mid_stream(type="invalid_request_error"), "permanent", True),
        (Fault.cut(), "transient", True),
        (Fault.drop(), "transient", True),
    ],
    ids=repr,
)
async def test_failure_is_sorted_and_the_sdk_does_not_retry(fake, fault, kind, billed):
    fake.script(lambda request: fault)
    before = len(fake.requests)

    failure = await failure_at(fake.url)

    assert (failure.kind, failure.billed, len(fake.requests) - before) == (kind, billed, 1)


async def test_call_that_never_connected_costs_nothing():
    failure = await failure_at(f"http://127.0.0.1:{ports.reserve()}")

    assert (failure.kind, failure.billed) == ("transient", False)
    assert "127.0.0.1" in str(failure)


def test_missing_key_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises(SteadError, match="ANTHROPIC_API_KEY"):
        MessagesModel()
