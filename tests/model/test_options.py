import pytest

from stead import Budget, Model, Price, Verify
from stead.core.errors import DefinitionError, SteadError
from stead.engine.deployed_agent import DeployedAgent, connect_all
from stead.model.options import located
from stead.model.router import Router
from tests.harness import make_agent


@pytest.mark.parametrize(
    ("text", "name", "api"),
    [
        ("openai:gpt-5.4", "gpt-5.4", "responses"),
        ("openai:ft:gpt-4o:acme::id", "ft:gpt-4o:acme::id", "responses"),
        ("bedrock:us.anthropic.claude-haiku-4-5-v1:0", "us.anthropic.claude-haiku-4-5-v1:0", "messages"),
        ("vertex:claude-sonnet-5-5", "claude-sonnet-5-5", "messages"),
    ],
)
def test_prefix_names_the_provider(text, name, api):
    found, endpoint = located(text)

    assert (found, endpoint.api, endpoint.provider) == (name, api, text.partition(":")[0])


@pytest.mark.parametrize("text", ["llama3:8b", "arn:aws:bedrock:us-east-1:1:profile/x", "openai/gpt-4o", "openai"])
def test_other_text_goes_whole_to_the_workers_provider(text):
    (choice,) = DeployedAgent(make_agent(model=text, budget=Budget(usd=None)), "vertex").models

    assert (choice.model, choice.endpoint.provider) == (text, "vertex")


@pytest.mark.parametrize(
    "options",
    [
        {"api": "completions"},
        {"base_url": "localhost:8080"},
        {"base_url": "https://user:hunter2@example.com/v1"},
        {"base_url": "https://example.com/v1?key=hunter2"},
        {"base_url": "http://example.com:port"},
        {"secret": "sk-hunter2"},
        {"price": 3},
        {"context_window": 0},
    ],
)
def test_mistake_in_a_model_names_the_option_and_quotes_no_value(options):
    with pytest.raises(DefinitionError, match=f"`{next(iter(options))}` must be") as refused:
        Model("m", **{"api": "chat"} | options)

    assert "hunter2" not in str(refused.value)


@pytest.mark.parametrize(
    "options", [{"model": "openai:"}, {"fallback": "gpt-4o"}, {"fallback": [None]}, {"cache_ttl": 60}]
)
def test_mistake_in_an_agents_models_names_the_option(options):
    with pytest.raises(DefinitionError, match=f"`{next(iter(options))}` must be"):
        make_agent(**options)


def test_fallback_needs_its_own_price_under_a_money_cap():
    with pytest.raises(DefinitionError, match=r"'in-house' is not known.*Model\(\.\.\., price="):
        DeployedAgent(make_agent(price=Price(input=1, output=1), fallback=["in-house"]))


def test_agents_context_tokens_do_not_outgrow_a_fallbacks_window():
    small = Model("gpt-4o", api="chat", context_window=10_000)
    deployed = DeployedAgent(make_agent(context_tokens=400_000, fallback=[small]))

    assert [choice.context_tokens for choice in deployed.models] == [400_000, 6000]


@pytest.mark.parametrize(
    "options", [{"fallback": ["openai:gpt-5.4"]}, {"verify": Verify(rubric="Be kind.", model="openai:gpt-5.4")}]
)
async def test_missing_key_of_any_model_is_named_at_start_up(monkeypatch, options):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "test")
    router = Router()
    with pytest.raises(SteadError, match=r"uses gpt-5\.4.*OPENAI_API_KEY"):
        connect_all(router, [DeployedAgent(make_agent(**options))])
    await router.close()
