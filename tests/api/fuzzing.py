"""Hooks for the schemathesis process: real ids, and the refusals that no schema can state."""

import itertools
import json
import os
import re

import schemathesis
from schemathesis import GenerationMode

KEPT, DOOMED = json.loads(os.environ["FUZZ_THINGS"])
TURNS = itertools.count()
KEYS = itertools.count()

# Why a request that fits the document may still get 422. Any other reason fails the test.
RIGHTLY_REFUSED = [
    # What is stored decides: the agent's card, the run's steps, the review's kind, the operator's allow-list.
    "There is no agent",
    "can only narrow the agent's budget",
    "can be at most the agent's",
    "the agent has no tool",
    "this run can be forked after",
    "is the run's answer",
    "review takes the verdict",
    "The edited arguments are not valid",
    "was another user's",
    "STEAD_WEBHOOK_ALLOW",
    "An answer needs `text`",
    "the conversation has no such event",
    "goes only with the verdict",
    # OpenAPI describes each query parameter by itself, and has no bounds for a time.
    "Say what to delete",
    "`q` takes no filter",
    "A stream takes no `since` or `until`",
    "query: Value error, name the scope",
    "(since|until): Input should be (greater|less) than",
    "expires_at: (that time has passed|Input should be less than)",
    # No keyword looks inside a file, or counts the decimal places of a number.
    "`data` is not base64",
    "it is not a PDF, an image",
    "no more than 18 decimal places",
    "A callback's key is text",
    # It depends on the values of two fields.
    "`on_conflict` (needs|may make)",
    # The rule holds for every string of every request, inside free-form JSON too.
    "holds a NUL character",
    "holds a lone surrogate",
]


@schemathesis.hook
def before_call(context, case, kwargs):
    """Three cases in four are about something that exists. Links between operations bring their own ids."""
    if isinstance(wait := (case.query or {}).get("wait"), str | float | int) and 0 < _number(wait) <= 3600:
        case.query["wait"] = 0.01  # A valid wait for news of a waiting run would last its whole time.
    if case.meta is None or case.meta.phase.name == "stateful" or (turn := next(TURNS) % 4) == 3:
        return
    things = DOOMED if case.method == "DELETE" else KEPT
    real = {**things, "name": things["agent" if "agents" in case.path else "secret"], "key": f"key-{next(KEYS)}"}
    if "schedules" in case.path:
        real["name"] = things["schedule"]
    if "pauses" in case.path:  # A pause of the agent itself would hold the runs that the other cases start.
        real["name"] = things["tool"]
    if case.path.endswith("/resume"):
        real["run_id"] = things["cancelled_id"]
    if case.path.endswith(("/messages", "/cancel")) and turn:
        real["run_id"] = things["waiting_id"]
    invalid = {place.value for place, part in case.meta.components.items() if part.mode == GenerationMode.NEGATIVE}
    if "path" not in invalid and case.path_parameters:
        case.path_parameters = {name: real[name] for name in case.path_parameters}
    if "body" not in invalid and isinstance(case.body, dict):
        known = {**real, "url": os.environ["FUZZ_ENDPOINT"]}
        case.body = {
            name: known[name] if name in known and name != "name" and value else value
            for name, value in case.body.items()
        }
        if case.path.endswith("/fork") and case.body.get("step"):
            case.body["step"] %= 3
    if case.path.endswith("/events") and turn == 0 and "header" not in invalid:
        case.headers = {**(case.headers or {}), "Accept": "text/event-stream"}


@schemathesis.check
def refusal_of_valid_data_has_a_known_reason(context, response, case):
    if response.status_code == 422 and case.meta and case.meta.generation.mode == GenerationMode.POSITIVE:
        detail = response.json()["detail"]
        assert re.search("|".join(RIGHTLY_REFUSED), detail), f"Valid by the document, but refused: {detail}"


def _number(value):
    try:
        return float(value)
    except ValueError:
        return 0
