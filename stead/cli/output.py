"""Printing runs, reviews and events. Whatever a model, a tool or a user wrote is printed as plain text."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from pydantic import BaseModel
from rich.console import Console
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from stead.core.records import Event, Review, Run, WaitingFor
from stead.core.text import clip, signature, visible

Json = dict[str, Any]

_COLUMN_GAP = 2
_AWAITED = {
    "review": "a person",
    "callback": "a callback",
    "sleep": "the end of a sleep",
    "pause": "the end of a pause",
    "model": "the model",
    "worker": "a worker",
    "tool": "a tool",
    "retry": "a retry",
}
_COLOURS = {
    "resolved": "green",
    "done": "green",
    "waiting": "yellow",
    "accepted": "yellow",
    "escalated": "red",
    "unknown": "red",
}


# Blank or invisible, though Unicode files them under letters, marks, symbols and spaces.
_HIDDEN = re.compile(
    "[\xa0\u034f\u115f\u1160\u1680\u17b4\u17b5\u180b-\u180f\u2000-\u200a\u202f\u205f\u2065\u2800\u3000\u3164"
    "\ufe00-\ufe0f\uffa0\ufff0-\ufff8\U000e0000-\U000e0fff]"
)


def console() -> Console:
    terminal = Console(markup=False, highlight=False, emoji=False)
    if not terminal.is_terminal:
        terminal.width = 200
    return terminal


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, ensure_ascii=False)


def exact(value: Any) -> str:
    """Show a value with every invisible character escaped. This is for what a call acts on.

    Prose goes through `plain` instead, and keeps its emoji and its wide spaces.
    """
    text = _as_text(value)
    return _HIDDEN.sub(lambda found: found[0].encode("unicode_escape").decode(), visible(text, keep="\n\t"))


def plain(value: Any, style: str = "") -> Text:
    return Text(visible(_as_text(value), keep="\n\t"), style=style)


def say(text: Any, style: str = "") -> None:
    console().print(plain(text, style), soft_wrap=True)


def warn(text: str) -> None:
    print(visible(text), file=sys.stderr)


def print_json(value: Any) -> None:
    """Print JSON in ASCII, so that it is as safe in a terminal as it is exact in a pipe."""
    print(json.dumps(value, indent=2, default=lambda record: BaseModel.model_dump(record, mode="json")))


def print_table(columns: Sequence[str], rows: Iterable[Sequence[Any]], empty: str) -> None:
    """Print rows as a table, or as one field a line if the terminal is too narrow to keep ids and amounts whole."""
    names = [visible(column) for column in columns]
    texts = [["" if cell is None else visible(str(cell)) for cell in row] for row in rows]
    terminal = console()
    if not texts:
        terminal.print(plain(empty))
        return
    if terminal.is_terminal and _narrowest_table([names, *texts]) > terminal.width:
        for row in texts:
            terminal.print(_field_table(dict(zip(names, row, strict=True))))
            terminal.print()
        return
    table = Table(box=None, header_style="bold", pad_edge=False)
    for position, name in enumerate(names):
        table.add_column(plain(name), no_wrap=position == 0, overflow="fold")
    for row in texts:
        table.add_row(*(plain(cell, _COLOURS.get(cell, "")) for cell in row))
    terminal.print(table)


def _narrowest_table(rows: Sequence[Sequence[str]]) -> int:
    """The width that the rows need if no word is to be split."""
    widths = [max(map(len, " ".join(column).split()), default=0) for column in zip(*rows, strict=True)]
    return sum(widths) + _COLUMN_GAP * (len(widths) - 1)


def print_event(event: Event) -> None:
    if line := _event_line(dict(event)):
        text, style = line
        say(clip(visible(text), 300), style)


def print_review(review: Review) -> None:
    label = "Action" if review.kind in ("call", "plan", "budget") else "Question"
    fields: Json = {label: exact(review.summary), "Tool": review.tool}
    if review.arguments is not None:
        fields["Arguments"] = exact(review.arguments)
    if review.defaults:
        fields["Defaults"] = exact(review.defaults)
    if review.preview and not review.link:
        fields["Preview"] = exact(review.preview)
    fields["Model says"] = review.reasoning
    fields["Risk"] = review.risk
    fields["Why it asks"] = review.why
    if review.untrusted_arguments:
        fields["Untrusted"] = ", ".join(review.untrusted_arguments) + " came only from untrusted content"
    fields["Unvouched"] = "\n".join(f"{exact(each.path)}: {exact(each.value)}" for each in review.unvouched)
    fields["Warning"] = "\n".join(review.warnings)
    fields["Reviewers"] = "the conversation's user" if review.user else review.reviewers
    if review.escalated_to:
        fields["Escalated to"] = review.escalated_to
    if review.count > 1:
        fields["Approvals"] = describe_approvals(review)
    fields["Expires"] = f"{review.expires_at:%Y-%m-%d %H:%M:%S} UTC"
    title = plain(f"{review.kind} review {review.id}")
    if review.staff:
        title.append(", for staff: the user does not see it")
    console().print(Panel(_field_table(fields), title=title, border_style="yellow", expand=False))
    if review.link:  # Outside the panel, which would break it across lines.
        say(f"The user signs in at: {review.link}")


def describe_approvals(review: Review) -> str:
    told = f"{len(review.approvals)} of {review.count}"
    if review.approvals:
        told += ", by " + " and ".join(exact(approval.by or "nobody named") for approval in review.approvals)
    if review.revision:
        told += f", of revision {review.revision}"
    return told


def print_run(run: Run) -> None:
    usage = run.usage
    handoff = dict(run.handoff or {})
    status = ", ".join(filter(None, [run.status, run.reason]))
    say(f"\n{run.id}: {status}", f"bold {_COLOURS.get(run.status, '')}")
    fields = {
        "Gateway": run.agent if run.gateway else None,
        "Call" if run.gateway else "Goal": clip(run.goal, 500),
        "Why": run.detail,
        "Waiting for": "\n".join(map(describe_wait, run.waiting_for)),
        "Concurrency key": run.concurrency_key,
        "Resumed from": run.resumed_from,
        "Resumed by": run.resumed_by,
        "Result" if run.gateway else "Answer": run.output,
        "Account": handoff.get("account"),
        "Tried": ", ".join(handoff.get("tried", ())),
        "Failed": "\n".join(handoff.get("failed", ())),
        "Unfinished": "\n".join(handoff.get("unfinished", ())),
        "To decide": handoff.get("decision_needed"),
        "Notes": run.notes,
        "Files": "\n".join(f"{file.name} ({file.size:,} bytes, {file.id})" for file in run.files),
        "Tainted by": run.taint,
        "Used": f"{usage.steps} steps, {usage.tool_calls} tool calls, {usage.tokens:,} tokens"
        f" ({usage.cache_hit_rate:.0%} of input cached), ${usage.usd:.4f}",
    }
    if run.gateway and not run.children:  # It has used no model.
        del fields["Used"]
    if run.undo:
        fields["Not undone"] = "\n".join(f"{left.tool}: {left.why}" for left in run.undo.not_undone)
    console().print(_field_table(fields))
    if run.temporal_url:
        say(run.temporal_url, "dim")
    say("")
    rows = []
    for effect in run.effects:
        call = exact(signature(effect.tool, effect.arguments, 100))
        rows.append((effect.step, call, effect.outcome, effect.review_id))
    print_table(("step", "effect", "outcome", "review"), rows, "It changed nothing.")


def describe_wait(wait: WaitingFor) -> str:
    times = f"since {wait.since:%Y-%m-%d %H:%M:%S}"
    if wait.until:
        times += f", until {wait.until:%Y-%m-%d %H:%M:%S}"
    return f"{_AWAITED.get(wait.kind, wait.kind)} ({times} UTC): {clip(exact(wait.summary), 300)}"


def _field_table(fields: Json) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for name, value in fields.items():
        if value not in (None, ""):
            table.add_row(name, plain(value))
    return table


def _event_line(event: Json) -> tuple[str, str] | None:
    """The text and the style of an event's line, or None for an event that is not shown."""
    match event["type"]:
        case "model_reply" if event["text"] and (event.get("calls") or event["stop_reason"] == "tool_use"):
            return f"{event['step']:>3}  {' '.join(event['text'].split())}", "italic"
        case "tool_call":
            return f"{event['step']:>3}  → {exact(signature(event['tool'], event['arguments']))}", "cyan"
        case "tool_result":
            result = clip(" ".join(event["result"][:400].split()), 150)
            if event["error"]:
                return f"     ← {event['error']}: {result}", "red"
            return f"     ← {result}", "dim"
        case "attempt" if event["number"] > 1:
            return f"     attempt {event['number']} at {event['tool']}, with the same idempotency key", "yellow"
        case "repeat_held":
            return f"     not run again: the identical call to {event['tool']} has just succeeded", "yellow"
        case "targets_vouched":
            vouched = ", ".join(f"{exact(each['value'])} by {each['source']}" for each in event["values"])
            return f"     runs unasked, vouched for: {vouched}", "dim"
        case "review_opened":
            return f"     waits for a person: {exact(event['summary'])}", "yellow"
        case "review_approved":
            line = f"     approval {event['approvals']} of {event['count']}, by {event['by']}"
            if event.get("arguments"):
                line += f", edited to {exact(event['arguments'])}"
            return line, "yellow"
        case "review_reminder":
            escalated = f", and {event['escalate_to']} may now decide too" if event["escalate_to"] else ""
            return f"     a reminder has gone out{escalated}", "yellow"
        case "review_decided":
            line = f"     {event['verdict']}, by {event['by'] or 'nobody named'} ({event['via']})"
            if event.get("arguments"):
                line += f", edited to {exact(event['arguments'])}"
            return line, "yellow"
        case "wait_opened":
            awaited = _AWAITED.get(event["kind"], event["kind"])
            until = datetime.fromisoformat(event["until"])
            return f"     waits for {awaited}, until {until:%Y-%m-%d %H:%M:%S} UTC: {exact(event['summary'])}", "yellow"
        case "wait_closed" if event["kind"] == "callback" and event["how"] == "timed_out":
            return "     no callback came in time", "red"
        case "resumed":
            return f"     resumes {event['run_id']}, by {event['by']}", "yellow"
        case "callback":
            outcome = "failed" if event["failed"] else "finished"
            source = "a poll" if event["via"] == "poll" else "a callback"
            return f"     {source} says that {event['tool']} has {outcome}", "yellow"
        case "file_abridged":
            return f"     the model gets {event['shown']} in place of {event['file']}: {event['why']}", "yellow"
        case "model_failed":
            return f"     {event['error']}", "red"
        case "model_fallback":
            return f"     moves from {event['from_model']} to {event['to_model']}", "yellow"
        case "tools_withheld":
            return f"     goes on without {event['server']}: {event['why']}", "yellow"
        case "review_expired" | "loop_warning" | "compacted" | "signal_refused":
            return f"     {event['type'].replace('_', ' ')} {event.get('why', '')}", "yellow"
    return None
