import pytest
from pydantic import BaseModel

from stead import Inbound, Schedule, SteadError
from stead.triggers.declarations import cards
from stead.worker.loading import load_agents
from tests.harness import make_agent


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"cron": "every day"}, "must have five fields"),
        ({"cron": "0 0 9 * * *"}, "must have five fields"),
        ({"cron": "61 * * * *"}, "bad minute"),
        ({"cron": "*/0 * * * *"}, "bad minute"),
        ({"cron": "0 9 * * FUNDAY"}, "bad day-of-week"),
        ({"cron": "0 0 30 2 *"}, "bad day-of-month"),
        ({"cron": "0 0 L * *"}, "cannot express"),
        ({"cron": "0 0 * * MON#2"}, "cannot express"),
        ({"cron": 9}, "must be a cron line"),
        ({"timezone": "Mars/Olympus"}, "'Mars/Olympus' is not known"),
        ({"timezone": "Europe"}, "is not known"),
        ({"timezone": "localtime"}, "is not known"),
        ({"timezone": ""}, "is not known"),
        ({"goal": " "}, "`goal` must be some text"),
        ({"name": "a/b"}, "`name` takes 1 to 64"),
        ({"tenant": ""}, "`tenant` takes 1 to 64"),
        ({"input": object()}, "`input` must be JSON"),
    ],
)
def test_bad_schedule_is_refused_where_it_is_declared(options, cause):
    with pytest.raises(SteadError, match=cause):
        Schedule(**{"cron": "0 9 * * *", "goal": "Report."} | options)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"verify": "none"}, '"github", "stripe"'),
        ({"secret": "whsec_abc/def=="}, "not its value"),
        ({"handler": lambda ctx, event: None}, r"must take \(event\)"),
        ({"handler": "on_push"}, "must be a function"),
    ],
)
def test_bad_webhook_is_refused_where_it_is_declared(options, cause):
    with pytest.raises(SteadError, match=cause):
        Inbound(**{"name": "push", "handler": lambda event: None, "verify": "github", "secret": "KEY"} | options)


def test_agent_refuses_twins_and_a_schedule_whose_input_does_not_fit():
    class Region(BaseModel):
        region: str

    daily = Schedule("@daily", goal="Report.")
    with pytest.raises(SteadError, match="two schedules called"):
        make_agent(triggers=[daily, daily])
    with pytest.raises(SteadError, match="'region' is a required property"):
        make_agent(triggers=[daily], input=Region)
    with pytest.raises(SteadError, match="a list of Schedule and Inbound"):
        make_agent(triggers=["@daily"])
    fitting = make_agent(triggers=[Schedule("@daily", goal="Report.", input=Region(region="eu"))], input=Region)
    assert cards(fitting.triggers).schedules[0].input == {"region": "eu"}


def test_unnamed_schedule_keeps_its_name_wherever_it_stands():
    both = [Schedule("0 9 * * *", goal="Report."), Schedule("0 17 * * *", goal="Report.")]

    assert cards(both).schedules == cards(both[::-1]).schedules[::-1]


def load_yaml(tmp_path, entry):
    (path := tmp_path / "agent.yaml").write_text(f"model: m\ninstructions: Help.\ntriggers:\n  - {entry}\n")
    return load_agents(str(path))[1][0]


def test_yaml_declares_a_schedule(tmp_path):
    agent = load_yaml(tmp_path, 'schedule: {cron: "0 9 * * *", goal: Report., timezone: Asia/Tokyo}')

    assert agent.triggers == [Schedule("0 9 * * *", goal="Report.", timezone="Asia/Tokyo")]


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ('schedule: {cron: "0 25 * * *", goal: Report.}', "bad hour"),
        ("schedule: {goal: Report.}", "needs `cron`"),
        ("schedule: {cron: '@daily', goal: Report., time_zone: UTC}", "timezone"),
        ("inbound: {name: push}", "written in Python"),
    ],
)
def test_yaml_mistake_names_its_line(tmp_path, entry, cause):
    with pytest.raises(SteadError, match=rf"line 4.*{cause}"):
        load_yaml(tmp_path, entry)
