import anthropic
import openai
import pytest

from stead.testing import FakeModel


@pytest.fixture
def fake():
    with FakeModel() as model:
        yield model


@pytest.fixture
def sdk(fake):
    with anthropic.Anthropic(base_url=fake.url, api_key="test", max_retries=0, timeout=20) as client:
        yield client


@pytest.fixture
def openai_sdk(fake):
    with openai.OpenAI(base_url=f"{fake.url}/v1", api_key="test", max_retries=0, timeout=20) as client:
        yield client


@pytest.fixture
def ask(sdk):
    """Streams one request. Each message is a dict, or a str for what the user says."""

    def ask(*messages, **options):
        listed = [{"role": "user", "content": each} if isinstance(each, str) else each for each in messages]
        with sdk.messages.stream(**{"model": "claude-opus-5-6", "max_tokens": 1000, **options}, messages=listed) as s:
            return s.get_final_message()

    return ask
