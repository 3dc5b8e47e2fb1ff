"""`stead up --scripted`: eval cases' replies stand in for the model, so the whole product can be tried with no key."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from stead.core import tool_names
from stead.core.errors import SteadError
from stead.core.text import clip, dumps
from stead.evals import case_files
from stead.evals.cases import Case, Script, ScriptedReply
from stead.model import compaction
from stead.testing import Call, FakeModel, Fault, Reply, Request

Scripts = dict[str, Sequence[ScriptedReply]]

_CHARACTERS_A_SECOND = 200


@contextmanager
def scripted_model(path: Path) -> Iterator[tuple[dict[str, str], str]]:
    """Serve the cases' replies as a model. Yield the variables that point workers at it, and a goal that it knows."""
    first = next(iter(_read(path)))
    with FakeModel(record=False) as model:
        model.script(partial(_answer, path))
        for_tools = {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": "scripted"}
        yield {"STEAD_SCRIPTED_URL": model.url, **for_tools}, first


def _read(path: Path) -> Scripts:
    """The replies of every case and sub-agent, by goal. The first script for a goal wins."""
    scripts: Scripts = {}
    for case in case_files.load([path]):
        if not case.replies:
            continue
        scripts.setdefault(case.goal, [reply for run in case.runs for reply in run.replies or ()])
        for run in case.runs:
            for child in run.sub_agents:
                goal = next((goal for goal in _goals_for(child, run) if goal not in scripts), None)
                if goal:
                    scripts[goal] = child.replies
    if not scripts:
        raise SteadError(f"No case in {path} has `replies`, so nothing can stand in for the model.")
    return scripts


def _goals_for(child: Script, case: Case) -> list[str]:
    """The goal that a sub-agent's script names, or else the goals that the case's replies delegate to that agent."""
    if child.goal:
        return [child.goal]
    replies = list(case.replies or [])
    for script in case.sub_agents:
        replies += script.replies
    goals = []
    for reply in replies:
        for call in reply.calls:
            if call.tool == tool_names.DELEGATE and call.arguments.get("agent") == child.agent:
                goals.append(call.arguments.get("goal"))
    return [goal for goal in goals if isinstance(goal, str)]


def _answer(path: Path, request: Request) -> Reply | Fault:
    # A summary or a closing account is Stead's own question, and takes no place in a script.
    if request.body.get("tool_choice") or compaction.ASK in request.text:
        return Reply("The replies are scripted, so there is no account of them.")
    try:
        scripts = _read(path)  # Each time, so that an edit counts at once.
    except SteadError as error:
        return Fault(400, message=str(error))
    goal = max((goal for goal in scripts if goal.strip() in request.goal), key=len, default=None)
    if goal is None:
        return Fault(400, message=f"The model is scripted, and knows only these goals: {clip(dumps([*scripts]), 400)}")
    if request.turn >= len(scripts[goal]):
        return Fault(400, message=f"The model is scripted, and {path} has no more replies for this goal.")
    reply = scripts[goal][request.turn]
    calls = [Call(call.tool, call.arguments) for call in reply.calls]
    if not reply.say.strip():
        return Reply(*calls)
    spoken = Reply(reply.say, *calls)
    if not calls:
        spoken._writing_seconds = min(len(reply.say) / _CHARACTERS_A_SECOND, 1)
    return spoken
