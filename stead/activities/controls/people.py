"""Asking the user, and ending a run without an answer."""

from stead.activities import answers
from stead.activities.controls.control import Control, Use, text
from stead.core.records import Ending
from stead.store import reviews
from stead.tools.results import Rendered


async def _ask_user(use: Use) -> None:
    assert use.review and use.review.decision
    source = "a message" if use.review.id in use.tx.run.progress.untrusted_answers else None
    await answers.succeed(use.tx, use.call, Rendered(use.review.decision.text or ""), source=source, inline=None)


async def _escalate(use: Use) -> None:
    use.tx.run.progress.account = use.call.arguments["summary"]
    await answers.succeed(use.tx, use.call, Rendered("Handed over to a person."))
    await reviews.stop_run(use.tx, Ending(reason="blocked", detail="The agent asked for a person to take over."))


async def _decline(use: Use) -> None:
    use.tx.run.output = use.call.arguments["reason"]
    await answers.succeed(use.tx, use.call, Rendered("Declined."))
    use.tx.emit("message", role="assistant", text=use.tx.run.output)
    await reviews.stop_run(use.tx, Ending(reason="declined", detail="The goal is outside the agent's scope."))


ASK_USER = Control(
    "ask_user",
    "Pause until the user answers one question. Name the one thing that is missing.",
    {"question": text(4000)},
    _ask_user,
)
ESCALATE = Control(
    "escalate",
    "End the run and hand it to a person. Say what you tried, what failed, and which decision is needed.",
    {"summary": text(8000)},
    _escalate,
    free=True,
)
DECLINE = Control(
    "decline",
    "End the run because the goal is outside your scope. The user is shown the reason.",
    {"reason": text(4000)},
    _decline,
    free=True,
)
