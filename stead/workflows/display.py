"""What Temporal's web UI says about a run."""

import json
import re
from datetime import UTC, datetime

from temporalio import workflow
from temporalio.common import SearchAttributeKey

from stead.core.protocol import DECIDE, End, Turn, Wait

AGENT = SearchAttributeKey.for_keyword("SteadAgent")
TENANT = SearchAttributeKey.for_keyword("SteadTenant")
STATUS = SearchAttributeKey.for_keyword("SteadStatus")
BUSINESS_ID = SearchAttributeKey.for_keyword("SteadBusinessId")

_EXAMPLES: dict[str, dict[str, str]] = {
    "question": {"verdict": "answer", "text": "…"},
    "outcome": {"verdict": "happened"},
}
_SHOWN = 10


def literal(text: str) -> str:
    """Put one line of anyone's text in a code span, since a workflow's summary and details are Markdown."""
    if "`" not in text:
        return f"`{text or ' '}`"
    longest_run = max(len(run) for run in re.findall("`+", text))
    fence = "`" * (longest_run + 1)
    return f"{fence} {text} {fence}"


def timer_name(wait: Wait) -> str:
    if wait.is_review:
        return f"{wait.kind} review expires: {wait.summary[:60]}"
    if wait.kind == "sleep":
        return f"sleep: {wait.summary[:60]}"
    return f"{wait.kind} times out: {wait.summary[:60]}"


def reminder_timer_name(wait: Wait) -> str:
    return f"reminder: {wait.summary[:60]}"


def poll_timer_name(wait: Wait) -> str:
    return f"next poll: {wait.summary[:60]}"


def deadline_name(wait: Wait) -> str:
    return "nobody decided in time" if wait.is_review else f"the time of the {wait.kind} is up"


def progress(run_id: str, turn: Turn, waits: list[Wait]) -> None:
    _set_status("waiting" if waits else "running")
    heading = f"**Step {turn.step}**, ${turn.usd} spent."
    if turn.said:
        heading += f" The model said: {literal(turn.said)}"
    parts = [heading]
    for wait in waits[:_SHOWN]:
        until = datetime.fromtimestamp(wait.until, UTC)
        if not wait.is_review:
            parts.append(f"**Waiting** until {until:%Y-%m-%d %H:%M} UTC ({wait.kind}): {literal(wait.summary)}")
            continue
        parts.append(
            f"**Waiting for a person** until {until:%Y-%m-%d %H:%M} UTC ({wait.kind}): {literal(wait.summary)}"
        )
        example = _EXAMPLES.get(wait.kind, {"verdict": "approve"})
        if wait.api_only:
            parts.append(f"Decide it through the API:\n\n```\nPOST /v1/reviews/{wait.review_id}/decision\n```")
        else:
            payload = json.dumps({"review_id": wait.review_id, **example, "by": "your name"}, ensure_ascii=False)
            parts.append(literal(f"temporal workflow signal -w {run_id} --name {DECIDE} --input '{payload}'"))
    workflow.set_current_details("\n\n".join(parts))


def ended(end: End) -> None:
    _set_status(end.status)
    details = f"**Ended:** {end.status}"
    if end.reason:
        details += f", {literal(end.reason)}"
    workflow.set_current_details(details)


def _set_status(status: str) -> None:
    # A run that was started without the attribute is on a namespace that does not have it.
    if workflow.info().typed_search_attributes.get(STATUS) not in (None, status):
        workflow.upsert_search_attributes([STATUS.value_set(status)])
