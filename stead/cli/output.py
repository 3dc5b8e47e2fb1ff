"""Printing runs, reviews and events. Whatever a model, a tool or a user wrote is printed as plain text."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from pydantic import BaseModel
from rich.console import Console
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from stead.core.records import Event, Review, Run, WaitingFor
from stead.core.text import clip, signature, visible

Json = dict[str, Any]

_AWAITED = {"review": "a person", "model": "the model", "worker": "a worker", "tool": "a tool", "retry": "a retry"}
_COLOURS = {"resolved": "green", "done": "green", "waiting": "yellow", "escalated": "red", "unknown": "red"}


# Blank or invisible, though Unicode files them under letters, marks, symbols and spaces.
_HIDDEN = re.compile(
    "[\xa0\u034f\u115f\u1160\u1680\u17b4\u17b5\u180b-\u180f\u2000-\u200a\u202f\u205f\u2065\u2800\u3000\u3164"
    "\ufe00-\ufe0f\uffa0\ufff0-\ufff8\U000e0000-\U000e0fff]"
)


def console() -> Console:
    made = Console(markup=False, highlight=False, emoji=False)
    if not made.is_terminal:
        made.width = 200
    return made


def exact(value: Any) -> str:
    """For what a call acts on: every character can be seen. Prose keeps its emoji and its wide spaces."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return _HIDDEN.sub(lambda found: found[0].encode("unicode_escape").decode(), visible(text, keep="\n\t"))


def plain(value: Any, style: str = "") -> Text:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return Text(visible(text, keep="\n\t"), style=style)


def say(text: Any, style: str = "") -> None:
    console().print(plain(text, style), soft_wrap=True)


def warn(text: str) -> None:
    print(visible(text), file=sys.stderr)


def print_json(value: Any) -> None:
    """In ASCII, so that it is as safe in a terminal as it is exact in a pipe."""
    print(json.dumps(value, indent=2, default=lambda record: BaseModel.model_dump(record, mode="json")))


def print_table(columns: Sequence[str], rows: Iterable[Sequence[Any]], empty: str) -> None:
    table = Table(box=None, header_style="bold", pad_edge=False)
    for position, column in enumerate(columns):
        table.add_column(plain(visible(column)), no_wrap=position == 0, overflow="fold")
    for row in rows:
        cells = ["" if cell is None else str(cell) for cell in row]
        table.add_row(*(plain(visible(cell), _COLOURS.get(cell, "")) for cell in cells))
    console().print(table if table.row_count else plain(empty))


def print_event(event: Event) -> None:
    if line := _line(dict(event)):
        say(clip(visible(line[0]), 300), line[1])


def print_review(review: Review) -> None:
    fields = {
        "Action" if review.kind in ("call", "plan", "budget") else "Question": exact(review.summary),
        "Tool": review.tool,
        "Arguments": None if review.arguments is None else exact(review.arguments),
        "Defaults": exact(review.defaults) if review.defaults else None,
        "Preview": review.preview and exact(review.preview),
        "Model says": review.reasoning,
        "Risk": review.risk,
        "Why it asks": review.why,
        "Untrusted": ", ".join(review.untrusted_arguments) + " came only from untrusted content"
        if review.untrusted_arguments
        else None,
        "Warning": "\n".join(review.warnings),
        "Reviewers": review.reviewers,
        "Expires": f"{review.expires_at:%Y-%m-%d %H:%M:%S} UTC",
    }
    title = plain(f"{review.kind} review {review.id}")
    if review.staff:
        title.append(", for staff: the user does not see it")
    console().print(Panel(_fields(fields), title=title, border_style="yellow", expand=False))


def print_run(run: Run) -> None:
    usage, handoff = run.usage, dict(run.handoff or {})
    status = ", ".join(filter(None, [run.status, run.reason]))
    say(f"\n{run.id}: {status}", f"bold {_COLOURS.get(run.status, '')}")
    fields = {
        "Goal": clip(run.goal, 500),
        "Why": run.detail,
        "Waiting for": "\n".join(map(describe_wait, run.waiting_for)),
        "Answer": run.output,
        "Account": handoff.get("account"),
        "Tried": ", ".join(handoff.get("tried", ())),
        "Failed": "\n".join(handoff.get("failed", ())),
        "Unfinished": "\n".join(handoff.get("unfinished", ())),
        "To decide": handoff.get("decision_needed"),
        "Notes": run.notes,
        "Tainted by": run.taint,
        "Used": f"{usage.steps} steps, {usage.tool_calls} tool calls, {usage.tokens:,} tokens"
        f" ({usage.cache_hit_rate:.0%} of input cached), ${usage.usd:.4f}",
        "Not undone": "\n".join(f"{left.tool}: {left.why}" for left in run.undo.not_undone) if run.undo else None,
    }
    console().print(_fields(fields))
    if run.temporal_url:
        say(run.temporal_url, "dim")
    say("")
    rows = [(e.step, exact(signature(e.tool, e.arguments, 100)), e.outcome, e.review_id) for e in run.effects]
    print_table(("step", "effect", "outcome", "review"), rows, "It changed nothing.")


def describe_wait(wait: WaitingFor) -> str:
    times = f"since {wait.since:%Y-%m-%d %H:%M:%S}"
    if wait.until:
        times += f", until {wait.until:%Y-%m-%d %H:%M:%S}"
    return f"{_AWAITED.get(wait.kind, wait.kind)} ({times} UTC): {clip(exact(wait.summary), 300)}"


def _fields(fields: Json) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for name, value in fields.items():
        if value not in (None, ""):
            table.add_row(name, plain(value))
    return table


def _line(event: Json) -> tuple[str, str] | None:
    match event["type"]:
        case "model_reply" if event["text"] and event["stop_reason"] == "tool_use":
            return f"{event['step']:>3}  {' '.join(event['text'].split())}", "italic"
        case "tool_call":
            return f"{event['step']:>3}  → {exact(signature(event['tool'], event['arguments']))}", "cyan"
        case "tool_result":
            error = f"{event['error']}: " if event["error"] else ""
            return f"     ← {error}{clip(' '.join(event['result'][:400].split()), 150)}", "red" if error else "dim"
        case "attempt" if event["number"] > 1:
            return f"     attempt {event['number']} at {event['tool']}, with the same idempotency key", "yellow"
        case "repeat_held":
            return f"     not run again: the identical call to {event['tool']} has just succeeded", "yellow"
        case "review_opened":
            return f"     waits for a person: {exact(event['summary'])}", "yellow"
        case "review_decided":
            edited = f", edited to {exact(event['arguments'])}" if event.get("arguments") else ""
            return f"     {event['verdict']}, by {event['by'] or 'nobody named'} ({event['via']}){edited}", "yellow"
        case "model_failed":
            return f"     {event['error']}", "red"
        case "review_expired" | "loop_warning" | "compacted" | "signal_refused":
            return f"     {event['type'].replace('_', ' ')} {event.get('why', '')}", "yellow"
    return None
