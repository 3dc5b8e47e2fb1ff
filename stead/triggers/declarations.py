"""Declaring an agent's triggers."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any

from pydantic import BaseModel, Field
from pydantic_core import PydanticSerializationError, to_jsonable_python

from stead.core.errors import DefinitionError
from stead.core.options import Refusal, must_be, option_problem, requiring
from stead.core.schema import complaints
from stead.core.text import digest, dumps, json_problem
from stead.core.triggers import InboundCard, ScheduleCard, TriggerCards, Verifier
from stead.tools.tool import check_hook
from stead.triggers.cron import Cron
from stead.triggers.handlers import Handler

_LONGEST_TEXT = 100_000
_NAME_PATTERN = Field(pattern=r"^[a-zA-Z0-9][a-zA-Z0-9_.-]{0,63}$")
_NAME_REFUSAL = Refusal("`{option}` takes 1 to 64 letters, digits, dots, hyphens and underscores")

_Name = Annotated[str, _NAME_PATTERN, _NAME_REFUSAL]
_Goal = Annotated[
    str,
    Field(max_length=_LONGEST_TEXT),
    requiring(lambda value: isinstance(value, str) and value.strip() and not json_problem(value)),
    must_be(f"some text, of at most {_LONGEST_TEXT:,} characters"),
]
_SecretName = Annotated[
    str,
    Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]{0,127}$"),
    must_be('the name of a secret or a variable, such as "GITHUB_WEBHOOK_SECRET", and not its value'),
]


@dataclass(frozen=True)
class Schedule:
    """Starts a run at the times of a cron line, unless its last run is still live."""

    cron: Annotated[str, Field(max_length=500), must_be('a cron line, such as "0 9 * * MON-FRI"')]
    _: KW_ONLY
    goal: _Goal
    name: Annotated[str | None, _NAME_PATTERN, _NAME_REFUSAL] = None
    """By default it is made from the other options, so a schedule that changes becomes another one."""
    timezone: Annotated[str, must_be('a name such as "Europe/Paris"')] = "UTC"
    tenant: _Name = "default"
    input: Any = None

    def __post_init__(self) -> None:
        problem = option_problem(Schedule, vars(self)) or Cron(self.cron, self.timezone).problem()
        if problem := problem or _input_problem(self.input):
            raise DefinitionError(f"Schedule: {problem}.")


@dataclass(frozen=True)
class Inbound:
    """A webhook, served at `POST /hooks/{agent}/{name}`."""

    name: _Name
    handler: Annotated[Handler, must_be("a function")]
    """`(event)`, on a worker: return a `Submit`, a `Callback` or None. After a crash it may be called again."""
    _: KW_ONLY
    verify: Annotated[Verifier, must_be('"github", "stripe", "slack", "standard" or "bearer"')]
    secret: _SecretName
    """Names a secret of the tenant, or else a variable in the API's environment."""
    tenant: _Name = "default"

    def __post_init__(self) -> None:
        if problem := option_problem(Inbound, vars(self)):
            raise DefinitionError(f"Inbound {self.name}: {problem}.")
        check_hook(f"Inbound {self.name}: `handler`", self.handler, "event")


Trigger = Schedule | Inbound


def cards(triggers: Sequence[Trigger]) -> TriggerCards:
    found = TriggerCards()
    for trigger in triggers:
        if isinstance(trigger, Schedule):
            found.schedules.append(_schedule_card(trigger))
        else:
            card = InboundCard(name=trigger.name, tenant=trigger.tenant, verify=trigger.verify, secret=trigger.secret)
            found.inbounds.append(card)
    return found


def handlers(triggers: Sequence[Trigger]) -> dict[str, Callable[..., Any]]:
    return {trigger.name: trigger.handler for trigger in triggers if isinstance(trigger, Inbound)}


def problem_in_agent(triggers: Sequence[Trigger], input_model: type[BaseModel] | None) -> str | None:
    """Why these triggers cannot be those of an agent with this `input`, or None."""
    declared = cards(triggers)
    for kind, of_kind in (("schedules", declared.schedules), ("inbound webhooks", declared.inbounds)):
        names = [card.name for card in of_kind]
        for name in names:
            if names.count(name) > 1:
                return f"`triggers` has two {kind} called {name}"
    if input_model is None:
        return None
    for schedule in declared.schedules:
        given = {} if schedule.input is None else schedule.input
        if problem := complaints(input_model.model_json_schema(), given):
            return f"in `triggers`, the input of the schedule {schedule.cron!r} does not fit the agent: {problem}"
    return None


def _schedule_card(schedule: Schedule) -> ScheduleCard:
    options = {
        "tenant": schedule.tenant,
        "cron": schedule.cron,
        "timezone": schedule.timezone,
        "goal": schedule.goal,
        "input": to_jsonable_python(schedule.input),
    }
    return ScheduleCard(name=schedule.name or f"schedule-{digest(options)[:8]}", **options)


def _input_problem(value: Any) -> str | None:
    try:
        plain = to_jsonable_python(value)
    except (PydanticSerializationError, ValueError):
        return "`input` must be JSON, or a pydantic model"
    if problem := json_problem(plain):
        return f"`input` cannot be stored: {problem}"
    if len(dumps(plain)) > _LONGEST_TEXT:
        return f"`input` may have at most {_LONGEST_TEXT:,} characters as JSON"
    return None
