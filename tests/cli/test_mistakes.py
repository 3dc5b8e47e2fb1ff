"""A mistake gets one clear line."""

import pytest

from stead import SteadError
from stead.worker.loading import load_agents

AGENT = 'from stead import *\nagent = Agent(name="a", model="claude-sonnet-5-5", instructions="Help."{})\n'


@pytest.mark.parametrize(
    ("source", "named"),
    [
        ("x = (\n", "line 1"),
        ("\nimport nowhere\n", "line 2: ModuleNotFoundError"),
        ("x = 1\n", "defines no agent"),
        (AGENT.format(", budget=Budget(steps=0)"), "line 2: Budget: steps"),
        (AGENT.format(", tols=[]"), "tols"),
        (AGENT.format(", tools=[print]"), "line 2: Agent a: 'print' is not a tool"),
        (AGENT.format("") + AGENT.format("").replace("agent =", "other ="), "two agents called a"),
    ],
)
def test_mistake_in_an_agents_file_is_named_with_its_line(tmp_path, source, named):
    (tmp_path / "mistaken.py").write_text(source)

    with pytest.raises(SteadError) as raised:
        load_agents(str(tmp_path / "mistaken.py"))

    assert named in str(raised.value)
    assert "mistaken.py" in str(raised.value)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize(
    ("arguments", "env", "named"),
    [
        (["worker", "agents.py"], {}, "ANTHROPIC_API_KEY"),
        (["worker", "absent.py"], {}, "no file absent.py"),
        (
            ["api"],
            {"STEAD_API_KEY": "k", "STEAD_DATABASE_URL": "postgresql://u:hunter2@127.0.0.1:{port}/d"},
            "Postgres",
        ),
        (["doctor", "absent.py"], {}, "no file absent.py"),
        (["runs"], {}, "stead up"),
        (["up", "--reload"], {}, "--reload needs"),
        (["init", "agents.py"], {}, "not a folder"),
        (["runs"], {"STEAD_API_KEY": "k", "STEAD_URL": "http://127.0.0.1:{port}"}, "Cannot reach Stead"),
        (["env"], {"STEAD_DRAIN_SECONDS": "soon"}, "STEAD_DRAIN_SECONDS"),
    ],
)
async def test_missing_piece_is_one_line(cli, tmp_path, unused_tcp_port, arguments, env, named):
    (tmp_path / "agents.py").write_text(AGENT.format(""))

    said = await cli(*arguments, expect=1, **{name: value.format(port=unused_tcp_port) for name, value in env.items()})

    assert named in said
    assert (said.count("\n"), "hunter2" in said) == (1, False)
