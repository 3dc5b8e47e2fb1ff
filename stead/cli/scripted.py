"""`stead up --scripted`: eval cases' replies stand in for the model, so the whole product can be tried with no key."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from stead.core.errors import SteadError
from stead.core.text import clip, dumps
from stead.evals import case_files
from stead.evals.cases import ScriptedReply
from stead.model import compaction
from stead.testing import Call, FakeModel, Fault, Reply, Request

Scripts = dict[str, Sequence[ScriptedReply]]


@contextmanager
def scripted_model(path: Path) -> Iterator[tuple[dict[str, str], str]]:
    """The variables that point workers at it, and a goal that it has replies for."""
    first = next(iter(_read(path)))
    with FakeModel(record=False) as model:
        model.script(partial(_answer, path))
        yield {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": "scripted"}, first


def _read(path: Path) -> Scripts:
    scripts: Scripts = {}
    for case in (case for case in case_files.load([path]) if case.replies):
        scripts.setdefault(case.goal, case.replies or [])
        # A sub-agent's script need not name its goal, which is then in the parent's call.
        replies = [*(case.replies or []), *(reply for child in case.sub_agents for reply in child.replies)]
        asked = [call.arguments for reply in replies for call in reply.calls if call.tool == "delegate"]
        for child in case.sub_agents:
            goals = (
                [child.goal] if child.goal else [each.get("goal") for each in asked if each.get("agent") == child.agent]
            )
            if goal := next((goal for goal in goals if isinstance(goal, str) and goal not in scripts), None):
                scripts[goal] = child.replies
    if not scripts:
        raise SteadError(f"No case in {path} has `replies`, so nothing can stand in for the model.")
    return scripts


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
    return Reply(*filter(str.strip, [reply.say]), *(Call(call.tool, call.arguments) for call in reply.calls))
