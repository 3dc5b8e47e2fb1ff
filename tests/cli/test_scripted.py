"""The model behind `stead up --scripted`."""

import anthropic
import pytest

from stead import SteadError
from stead.cli.scripted import scripted_model

CASES = """
- {name: short, goal: Refund, replies: 'Which order?'}
- name: long
  goal: Refund A-17
  replies: [{say: Asking., calls: {tool: delegate, arguments: {agent: clerk, goal: Pay it back}}}, Done.]
  sub_agents: [{agent: clerk, replies: Paid.}]
- {name: live, goal: Unscripted}
"""


@pytest.fixture
def cases(tmp_path):
    (path := tmp_path / "cases.yaml").write_text(CASES)
    return path


@pytest.fixture
def ask(cases):
    with (
        scripted_model(cases) as (env, _),
        anthropic.Anthropic(base_url=env["ANTHROPIC_BASE_URL"], api_key=env["ANTHROPIC_API_KEY"]) as client,
    ):

        def ask(*texts):
            messages = [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]
            content = client.messages.create(model="claude-opus-5-6", max_tokens=100, messages=messages).content
            return [block.text if block.type == "text" else block.input for block in content]

        yield ask


def test_run_gets_the_replies_of_the_longest_goal_that_it_contains(ask, cases):
    assert ask("Refund B-1") == ["Which order?"]
    assert ask("Hello. Refund A-17, please.") == ["Asking.", {"agent": "clerk", "goal": "Pay it back"}]
    assert ask("Refund A-17", "Asking.", "Go on.") == ["Done."]
    assert ask("Pay it back") == ["Paid."]

    cases.write_text(CASES.replace("Paid.", "Sent."))
    assert ask("Pay it back") == ["Sent."]


def test_what_has_no_reply_is_an_error_and_not_a_made_up_answer(ask, cases):
    with pytest.raises(anthropic.BadRequestError, match=r"knows only these goals.*Refund A-17"):
        ask("Unscripted")
    with pytest.raises(anthropic.BadRequestError, match="no more replies"):
        ask("Refund", "Which order?", "B-1")

    cases.write_text("- {name: live, goal: Unscripted}")
    with pytest.raises(SteadError, match="has `replies`"), scripted_model(cases):
        pass
