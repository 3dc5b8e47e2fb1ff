"""Declaring a gateway, in Python and in YAML."""

import pytest

from stead import Gateway, SteadError, tool
from stead.engine.deployed_agent import deploy_all
from stead.worker.loading import load_agents
from tests.harness import make_agent


def named(name):
    return tool(effect="read", name=name)(lambda: None)


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({}, "it offers nothing"),
        ({"tools": [named("get_result")]}, "Stead offers a tool called get_result itself"),
        ({"tools": [named("help")], "agents": [make_agent(name="help")]}, "are both called help"),
        ({"agents": [make_agent(name="shop")]}, "has the same name"),
        ({"agents": ["help"]}, "`agents` must be a list of agents"),
        ({"tools": [print]}, "'print' is not a tool"),
        ({"tools": [named("a")], "trusted": "no"}, "`trusted` must be True or False"),
    ],
)
def test_mistake_is_named(options, problem):
    with pytest.raises(SteadError, match=f"^Gateway shop: .*{problem}"):
        Gateway(name="shop", **options)


def test_agent_may_still_have_a_tool_called_get_result():
    assert make_agent(named("get_result")).tools[0].name == "get_result"


def test_yaml_gateway_offers_toolsets_and_the_files_agents_and_needs_no_model(tmp_path):
    path = tmp_path / "gate.yaml"
    path.write_text(
        'gateway: 2027\ntrusted: "true"\nagents: [help]\ntools: [fetch: {allow: [example.com]}]\n'
        "---\nname: help\nmodel: claude-sonnet-5-5\ninstructions: Help.\n"
    )

    deployed = deploy_all(load_agents(str(path))[1], "anthropic")["2027"]

    card = deployed.card(None, "queue")
    assert (card.gateway.trusted, card.agents, len(card.tools)) == (True, ["help"], 1)
    assert deployed.every_model == []


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("gateway: shop\nmodel: x\n", "line 2: a gateway has no setting `model`"),
        ("gateway:\n  name: shop\n", "line 1: write a gateway's name as `gateway: NAME`"),
        ("gateway: shop\nagents: [help]\n", "line 2: this file has no agent `help`"),
        ("gateway: my shop\ntools: [fetch: {allow: [example.com]}]\n", "line 1: Gateway my shop: a name takes"),
        ("name: shop\ntools: [fetch: {allow: [example.com]}]\n", "For a gateway, write `gateway: NAME`"),
    ],
)
def test_yaml_mistake_names_its_line(tmp_path, text, problem):
    (tmp_path / "gate.yaml").write_text(text)

    with pytest.raises(SteadError, match=problem):
        load_agents(str(tmp_path / "gate.yaml"))
