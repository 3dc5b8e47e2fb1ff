"""Agents without code."""

import re
from decimal import Decimal
from pathlib import Path

import pytest

from stead import Ask, Model, Price, SteadError
from stead.sandbox import GVisor
from stead.testing import Call, Reply
from stead.worker.loading import load_agents

EXAMPLE = Path(__file__).parents[2] / "examples" / "clock.yaml"
HEAD = "model: claude-sonnet-5-5\ninstructions: Help.\n"


def load(tmp_path, text, encoding="utf-8"):
    (tmp_path / "agents.yaml").write_bytes(text.encode(encoding))
    return load_agents(str(tmp_path / "agents.yaml"))[1]


async def test_example_runs(stead):
    _, (agent,) = load_agents(str(EXAMPLE))

    await stead.play(agent, [Reply(Call("get_current_time", timezone="Asia/Tokyo")), "Done."])

    assert "+09:00" in stead.results()[0].text


def test_gvisor_is_chosen_by_name(tmp_path):
    tools = "tools:\n  - sandbox: {isolation: %s}\n  - mcp: {command: [server], sandbox: %s}\n"

    (agent,) = load(tmp_path, HEAD + tools % ("gvisor", "gvisor"))

    assert isinstance(agent.tools[0]._isolation, GVisor)
    assert isinstance(agent.tools[1]._address.sandbox(), GVisor)
    for names in (("gvisr", "true"), ("bubblewrap", "gvisr")):
        with pytest.raises(SteadError, match="`gvisor`"):
            load(tmp_path, HEAD + tools % names)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_file_loads_as_people_save_it(tmp_path, encoding):
    (clean,) = load_agents(str(EXAMPLE))[1]

    (agent,) = load(tmp_path, EXAMPLE.read_text().replace("\n", "\r\n"), encoding)

    assert (agent.instructions, agent.budget.usd) == (clean.instructions, Decimal("0.25"))


def test_variables_fill_settings_and_are_hidden_but_never_enter_the_prompt(tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cret: [x]")
    tools = 'tools:\n  - mcp:\n      command: [server, "--key=${TOKEN}"]\n'

    first, second = load(tmp_path, f"model: m\ninstructions: Say ${{TOKEN}}\n{tools}---\nname: other\n{HEAD}")

    assert (first.name, second.name, first.instructions) == ("agents", "other", "Say ${TOKEN}")
    assert first.tools[0]._hidden == ["s3cret: [x]"]


@pytest.mark.parametrize(
    ("name", "value", "setting", "hidden"),
    [
        ("RO", "true", "env: {AUTH: '$V'}", False),
        ("TZ", "Europe/Zurich", "env: {A: '$V'}", False),
        ("SIZE", "4096", "env: {A: '$V'}", False),
        ("SIZE", "4096", "env: {PASSWORD: '$V'}", True),
        ("DB_PIN", "4096", "env: {A: '$V'}", True),
        ("MODE", "anything", "mounts: ['--key=$V']", True),
        ("MODE", "anything", "mounts: [--key, '$V']", True),
        ("WHO_KNOWS", "anything", "env: {A: '$V'}", True),
    ],
)
def test_variable_is_a_secret_unless_plainly_harmless(tmp_path, monkeypatch, name, value, setting, hidden):
    monkeypatch.setenv(name, value)
    setting = setting.replace("$V", f"${{{name}}}")

    (agent,) = load(tmp_path, f"{HEAD}tools:\n  - mcp: {{command: [x], {setting}}}\n")

    assert agent.tools[0]._hidden == ([value] if hidden else [])


def test_secret_variable_is_in_no_error_or_description(tmp_path, monkeypatch):
    monkeypatch.setenv("TOK", "s3cret")
    (agent,) = load(tmp_path, HEAD + "tools:\n  - fetch: {allow: ['${TOK}.test']}\n")
    assert "Allowed hosts: [secret].test" in agent.tools[0].tools[0].description
    with pytest.raises(SteadError, match=r"u:\[secret\]@x"):
        load(tmp_path, HEAD + "tools:\n  - fetch: {allow: ['https://u:${TOK}@x']}\n")


def test_texts_stay_as_written_and_a_variable_can_be_a_number(tmp_path, monkeypatch):
    monkeypatch.setenv("N", "5")
    server = "{command: [./server, 1.10], env: {A: true, B: , C: 010, D: '${N}'}}"
    text = f"{HEAD}max_tokens: ${{N}}\nverify: {{rubric: Fine., retries: '${{N}}'}}\ntools:\n  - mcp: {server}\n"

    (agent,) = load(tmp_path, text)

    assert (agent.max_tokens, agent.verify.retries) == (5, 5)
    assert agent.tools[0]._address.command == [str(tmp_path / "server"), "1.10"]
    assert agent.tools[0]._address.env == {"A": "true", "B": "", "C": "010", "D": "5"}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "defines no agent"),
        ("- a\n", "line 1: an agent is a mapping"),
        ("model: m\n", "line 1: the agent needs `instructions`"),
        (HEAD + "budgit: {}\n", "line 3: there is no setting `budgit`. Did you mean `budget`?"),
        (
            HEAD + "budget:\n  steps: 3\n  step: 4\n",
            "line 5: budget.step: Extra inputs are not permitted. Did you mean",
        ),
        (HEAD + "budget:\n  usd: lots\n", "line 4: budget.usd"),
        (HEAD + "model: other\n", "line 3: `model` is given twice"),
        (HEAD + "budget:\n\tsteps: 3\n", "Indent with spaces"),
        (HEAD + "scope: Orders: only\n", "line 3: mapping values are not allowed here. Put a text"),
        (HEAD + "max_tokens: many\n", "line 3: `max_tokens` must be a whole number"),
        (HEAD + "ask_user: maybe\n", "line 3: Agent agents: `ask_user`"),
        (HEAD + "tools:\n  mcp: {}\n", "line 3: `tools` is a list"),
        (HEAD + "tools:\n  - mpc: {}\n", "line 4: there is no kind of tool `mpc`"),
        (
            HEAD + "tools:\n  - mcp:\n      comand: [x]\n",
            "line 5: `mcp` has no setting `comand`. Did you mean `command`?",
        ),
        (HEAD + "tools:\n  - mcp:\n      command: x y\n", "line 5: MCP: `command` must be a list"),
        (HEAD + "tools:\n  - mcp:\n      url: ${NOT_SET}\n", "line 5: the environment variable NOT_SET is not set"),
        (HEAD + "tools:\n  - fetch:\n      alow: []\n", "alow"),
        (HEAD + "x: !!python/object/apply:os.getpid []\n", "line 3: could not determine a constructor"),
        (HEAD + "x: &a [*a]\n", "too many values, or too deeply nested"),
        (HEAD + "verify: {rubric: [a, b]}\n", "line 3: Verify: `rubric` must be one text"),
        (HEAD + "verify: {rubric: a, model: [a]}\n", "line 3: Verify: `model` must be a model's name"),
        (HEAD + "verify:\n  rubric: a\n  price: {input: 1, outptu: 2, output: 1}\n", "line 5: verify.price.outptu"),
        (HEAD + "verify: {rubrik: a}\n", "Did you mean `rubric`"),
        (HEAD + "verify: true\n", "takes a mapping of rubric, model, price, retries"),
        (HEAD + "description: [a]\n", "line 3: Agent agents: `description` must be some text"),
        (HEAD + "tools:\n  - mcp: {command: [x], args: [y]}\n", "in the `command` list"),
        (HEAD + "tools:\n  - mcp: {command: [x], env: {A: $TOKEN}}\n", "needs braces, as in ${TOKEN}"),
        (HEAD + "tools:\n  - fetch: {allow: [*.example.com]}\n", "starts with * in quotes"),
        (HEAD + "tools:\n  - http: {allow: [a.test]}\n  - http: {allow: [b.test]}\n", "one of them a `prefix`"),
        ("name:\xa0a\n" + HEAD, "line 1: replace the no-break space"),
        (HEAD + "x: \x00\n", "line 3: remove the control character"),
    ],
)
def test_mistake_names_file_line_and_fix(tmp_path, text, said):
    with pytest.raises(SteadError, match=r"agents\.yaml") as raised:
        load(tmp_path, text)

    assert said in str(raised.value)


SCALARS = """\
review_timeout: {3600}
sleep: {600}
max_tokens: {4000}
ask_user: {false}
budget:
  steps: {20}
memory:
  top_k: {3}
  floor: {0.5}
verify:
  rubric: Be fair.
  retries: {1}
tools:
  - mcp:
      command: [server]
      timeout: {1.5}
      trust_annotations: {true}
      options:
        send:
          timeout: {30}
          idempotent: {yes}
"""


@pytest.mark.parametrize("form", [r"\1", r'"\1"', r"${UNSET_IN_TESTS:-\1}", r'"${UNSET_IN_TESTS:-\1} "'])
def test_numbers_and_switches_mean_the_same_in_quotes_and_from_variables(tmp_path, form):
    (agent,) = load(tmp_path, HEAD + re.sub(r"\{(.*)\}", form, SCALARS))

    assert (agent.review_timeout, agent.max_tokens, agent.ask_user, agent.budget.steps) == (3600, 4000, False, 20)
    assert (agent.memory.top_k, agent.memory.floor, agent.verify.retries) == (3, 0.5, 1)
    assert agent.sleep == 600
    (server,) = agent.tools
    assert (server._timeout, server._trust_annotations) == (1.5, True)
    assert server._options == {"send": {"timeout": 30, "idempotent": True}}


def test_a_text_that_looks_like_a_number_or_a_switch_stays_as_written(tmp_path):
    tools = "tools:\n  - mcp: {command: [server], allow: [on], options: {on: {pin: 001234567012, reviewers: 42}}}\n"

    (agent,) = load(tmp_path, f"name: 2026\nscope: no\n{HEAD}{tools}".replace("{on:", "{'on':"))

    assert (agent.name, agent.scope, agent.tools[0]._allow) == ("2026", "no", ["on"])
    assert agent.tools[0]._options == {"on": {"pin": "001234567012", "reviewers": "42"}}


def test_each_model_is_a_name_or_a_mapping(tmp_path, monkeypatch):
    monkeypatch.setenv("WINDOW", "32000")
    local = '{name: 3.10, api: chat, base_url: "http://localhost/v1", secret: KEY, context_window: "${WINDOW}", price: {input: 1, output: 2}}'  # noqa: E501
    text = f"model: {local}\nfallback: [openai:gpt-5.4, {local}]\nverify: {{rubric: Fair., model: {local}}}\n"

    (agent,) = load(tmp_path, f"{text}instructions: Help.\ncache_ttl: 1h\n")

    options = {"base_url": "http://localhost/v1", "secret": "KEY", "context_window": 32000}
    model = Model("3.10", api="chat", price=Price(input=1, output=2), **options)
    assert (agent.model, agent.fallback, agent.verify.model) == (model, ["openai:gpt-5.4", model], model)
    assert agent.cache_ttl == "1h"


@pytest.mark.parametrize(
    ("setting", "problem"),
    [
        ("review_timeout: 1h", "line 3: `review_timeout` must be a number"),
        ('max_tokens: "4,000"', "line 3: `max_tokens` must be a whole number"),
        ("fallback:\n  - name: m", "line 4: a model needs `name`, and `api`"),
        ("fallback:\n  - name: m\n    api: openai", "line 5: Model: `api` must be"),
        ("fallback:\n  - {name: m, api: chat, baseurl: x}", "Did you mean `base_url`"),
        ("fallback:\n  - name: m\n    api: chat\n    secret: ${KEY:-abc}", "line 6: `secret` is the name of the key"),
    ],
)
def test_a_scalar_or_a_model_that_cannot_be_read_is_named_with_its_line(tmp_path, setting, problem):
    with pytest.raises(SteadError, match=problem):
        load(tmp_path, f"{HEAD}{setting}\n")


def test_approval_as_a_mapping_is_an_ask(tmp_path):
    def agents(ask):
        fetch = f"  - fetch:\n      allow: [example.com]\n      options: {{fetch_page: {{approval: {ask}}}}}\n"
        mcp = f"  - mcp:\n      command: [server]\n      options:\n        pay:\n          approval: {ask}\n"
        return load(tmp_path, f"{HEAD}tools:\n{fetch}{mcp}")

    (agent,) = agents("{group: 2027, count: '2', remind: 60, escalate_to: leads}")

    expected = Ask(group="2027", count=2, remind=60, escalate_to="leads")
    assert agent.tools[0].tools[0].approval == expected
    assert agent.tools[1]._options["pay"]["approval"] == expected
    with pytest.raises(SteadError, match=r"line 6: .*no setting `cuont`.*count"):
        agents("{cuont: 2}")
    with pytest.raises(SteadError, match=r"line 6: .*`count` must be"):
        agents("{count: 0}")
