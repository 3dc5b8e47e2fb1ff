"""Following a run live, and deciding its reviews in the terminal."""

import getpass
import json
import re
import sys
from collections.abc import Callable
from contextlib import closing
from typing import Any

from stead.cli.live_text import LiveText
from stead.cli.output import Json, describe_approvals, print_event, print_review, say, warn
from stead.cli.waits import WaitReporter
from stead.client import Client, Delta, Event, Narration, Review, Run
from stead.core.errors import APIError, SteadError

_HINTS = {"question": "stead answer {id} TEXT", "outcome": "stead answer {id} happened|not_happened"}


def at_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty() and sys.stdout.isatty()


def whoami(review: Review) -> str | None:
    """The name to put on a decision by default: the user's login name.

    It is None under four eyes, where a name is a claim to be a second person, which only `--by` makes. So it is
    in a quorum, which counts keys and should show their names, and for the user's own confirmation.
    """
    if review.four_eyes or review.count > 1 or review.user:
        return None
    try:
        return getpass.getuser()
    except (OSError, KeyError):
        return None


def follow(
    client: Client,
    run_id: str,
    on_event: Callable[[Event], None] | None = print_event,
    on_review: Callable[[Client, Review], None] | None = None,
) -> Run:
    """Show a run's events until it ends, and return it. Each review that is still open is offered once."""
    live_text = LiveText()

    def report_wait(line: str) -> None:
        if on_event is None:
            warn(line)
            return
        with live_text.hidden():
            say(f"     {line}", "yellow")

    def show(event: Event) -> None:
        if on_event:
            on_event(event)
        if event.type != "review_opened":
            return
        run = client.get(run_id)
        if run.ended_at:
            return
        for review in run.reviews:
            if review.id == dict(event)["review_id"]:
                (on_review or offer)(client, review)

    with (
        closing(live_text),
        closing(WaitReporter(client, run_id, report_wait, shows_events=on_event is not None)) as waits,
        closing(client.stream(run_id)) as stream,
    ):
        for item in stream:
            with waits.paused():
                if isinstance(item, Delta | Narration):
                    if on_event:
                        live_text.add(item.text, thinking=isinstance(item, Narration))
                elif isinstance(item, Event):
                    with live_text.hidden():
                        show(item)
                else:
                    live_text.close()
    return client.get(run_id)


def offer(client: Client, review: Review) -> None:
    """Show a review and, at a terminal, ask for a decision. If none is made, say how to make one later."""
    print_review(review)
    while at_terminal() and not review.link:
        try:
            if (ruling := _ask_for_ruling(review)) is None:
                break
            decided = client.decide(review, by=whoami(review), **ruling)
            if decided.status == "open":
                say(still_needed(decided))
            return
        except EOFError:
            break
        except SteadError as error:
            say(str(error), "red")
            if isinstance(error, APIError) and error.status != 422:
                return
    say(_hint(review))


def still_needed(review: Review) -> str:
    """Say why a review is open after an approval."""
    missing = review.count - len(review.approvals)
    return f"Approvals: {describe_approvals(review)}. It waits for {missing} more, each with a key of their own."


def follow_quietly(client: Client, run_id: str) -> Run:
    """Follow a run with nothing on standard output."""
    return follow(client, run_id, None, lambda client, review: warn(_hint(review)))


def _hint(review: Review) -> str:
    if review.link:
        return f"Waiting for the user to sign in. `stead reviews` has the link. Or decline: stead reject {review.id}"
    hint = _HINTS.get(review.kind, "stead approve {id}, or stead reject {id}")
    return "Waiting. Decide with: " + hint.format(id=review.id)


def parse_json(text: str, what: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise SteadError(f"{what} is not JSON: {error}.") from error


def _ask_for_ruling(review: Review) -> Json | None:
    """Prompt for the arguments of `Client.decide`. None leaves the review for later."""
    if review.kind == "question":
        text = input("Answer (empty to leave it for later): ").strip()
        if not text:
            return None
        return {"verdict": "answer", "text": text}
    if review.kind == "outcome":
        match _choose("[h]appened, [n]ot happened or [l]ater? ", "hnl"):
            case "h":
                return {"verdict": "happened"}
            case "n":
                return {"verdict": "not_happened"}
        return None
    match _choose("[a]pprove, [e]dit, [r]eject, [s]top the run or [l]ater? ", "aersly"):
        case "a" | "y":
            return {"verdict": "approve"}
        case "e":
            changes = parse_json(input('The arguments to change, as in {"amount": 50}: '), "That")
            if not isinstance(changes, dict):
                raise SteadError("That is not a JSON object.")
            return {"verdict": "approve", "arguments": {**(review.arguments or {}), **changes}}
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
