"""Following a run live, and deciding its reviews in the terminal."""

import getpass
import json
import re
import sys
import time
from collections.abc import Callable
from typing import Any

from stead.cli.output import Json, print_event, print_review, say
from stead.cli.remote import Remote
from stead.core.errors import Refused, SteadError

_OUTAGE_SECONDS = 120
_HINTS = {"question": "stead answer {id} TEXT", "outcome": "stead answer {id} happened|not_happened"}


def at_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stdout.isatty()


def whoami(review: Json) -> str | None:
    """Under four eyes a name is a claim to be a second person, which only `--by` makes."""
    if review["four_eyes"]:
        return None
    try:
        return getpass.getuser()
    except (OSError, KeyError):
        return None


def follow(
    remote: Remote,
    run_id: str,
    on_event: Callable[[Json], None] = print_event,
    on_review: Callable[[Remote, Json], None] | None = None,
) -> Json:
    """Show a run's events until it ends, and return it. A review is offered once."""
    cursor, offered, reached_at = 0, set(), time.monotonic()
    while True:
        try:
            # Read first, so that every event up to this state is printed before it is acted on.
            run: Json = remote.get("runs", run_id)
            new = [review for review in run["reviews"] if review["id"] not in offered]
            page = remote.get("runs", run_id, "events", cursor=cursor, wait=0 if new else 20)
        except Refused as error:
            if error.status not in (429, 503) or time.monotonic() - reached_at > _OUTAGE_SECONDS:
                raise
            time.sleep(2)
            continue
        reached_at = time.monotonic()
        for event in page["items"]:
            cursor = event["seq"]
            on_event(event)
        if page["next"]:
            continue
        if run["ended_at"]:
            return run
        for review in new[:1]:
            offered.add(review["id"])
            (on_review or offer)(remote, review)


def offer(remote: Remote, review: Json) -> None:
    print_review(review)
    while at_terminal():
        try:
            if (ruling := _ask(review)) is None:
                break
            remote.post("reviews", review["id"], "decision", by=whoami(review), **ruling)
            return
        except EOFError:
            break
        except SteadError as error:
            say(str(error), "red")
            if isinstance(error, Refused) and error.status != 422:
                return
    say(_hint(review))


def quietly(remote: Remote, run_id: str) -> Json:
    """Follow a run with nothing on standard output."""
    return follow(remote, run_id, lambda event: None, lambda remote, review: print(_hint(review), file=sys.stderr))


def _hint(review: Json) -> str:
    hint = _HINTS.get(review["kind"], "stead approve {id}, or stead reject {id}")
    return "Waiting. Decide with: " + hint.format(id=review["id"])


def parse_json(text: str, what: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise SteadError(f"{what} is not JSON: {error}.") from error


def _ask(review: Json) -> Json | None:
    if review["kind"] == "question":
        text = input("Answer (empty to leave it for later): ").strip()
        return {"verdict": "answer", "text": text} if text else None
    if review["kind"] == "outcome":
        choice = _choose("[h]appened, [n]ot happened or [l]ater? ", "hnl")
        return None if choice == "l" else {"verdict": "happened" if choice == "h" else "not_happened"}
    match _choose("[a]pprove, [e]dit, [r]eject, [s]top the run or [l]ater? ", "aersly"):
        case "a" | "y":
            return {"verdict": "approve"}
        case "e":
            changes = parse_json(input('The arguments to change, as in {"amount": 50}: '), "That")
            if not isinstance(changes, dict):
                raise SteadError("That is not a JSON object.")
            return {"verdict": "approve", "arguments": {**review["arguments"], **changes}}
        case "r" | "s" as choice:
            return {"verdict": "reject", "stop": choice == "s", "text": input("Comment: ").strip() or None}
    return None


def _choose(prompt: str, letters: str) -> str:
    words = re.sub(r"[][,?]", "", prompt).split()
    while True:
        typed = input(prompt).strip().lower()
        # A whole word counts only if it was offered: "abort" must not approve.
        if typed and typed[0] in letters and (len(typed) == 1 or typed in {*words, "yes"}):
            return typed[0]
