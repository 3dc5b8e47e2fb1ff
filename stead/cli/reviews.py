"""Commands for reviews."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stead.cli.common import AsJson, Since, TenantFilter, Until, connect
from stead.core.errors import SteadError

if TYPE_CHECKING:
    from stead.client import Review

app = typer.Typer()

Target = Annotated[str, typer.Argument(metavar="REVIEW", help="A review's id, or that of a run with one open review.")]
By = Annotated[str | None, typer.Option(help="Who decides. By default, your user name.")]
Comment = Annotated[str | None, typer.Option("--text", "--comment", help="A comment, which the model reads.")]


@app.command()
def reviews(
    status: Annotated[str, typer.Option(help="open, decided, expired or withdrawn.")] = "open",
    run: str | None = None,
    mine: Annotated[
        bool, typer.Option("--mine", help="Only those that you may decide, and have not approved.")
    ] = False,
    tenant: TenantFilter = None,
    since: Since = None,
    until: Until = None,
    as_json: AsJson = False,
) -> None:
    """List what waits for a person."""
    from stead.cli import output

    found = connect().reviews(run, status=status, mine=mine, tenant=tenant, since=since, until=until)
    if as_json:
        output.print_json(found)
    elif not found:
        output.say(f"No {status} reviews.")
    else:
        for review in found:
            output.print_review(review)


@app.command()
def approve(
    target: Target,
    arguments: Annotated[str | None, typer.Option(help='Arguments to change, as JSON: {"amount": 50}.')] = None,
    text: Comment = None,
    by: By = None,
    revision: Annotated[
        int | None, typer.Option(min=0, help="The revision that you read, if another approver has edited the call.")
    ] = None,
) -> None:
    """Approve a call, as it is or edited."""
    from stead.cli import output
    from stead.cli.follow import parse_json

    changes = None
    if arguments is not None:
        changes = parse_json(arguments, "--arguments")
        if not isinstance(changes, dict):
            raise SteadError("--arguments must be a JSON object.")
    review = _find(target)
    # This command has only just read the review, so it cannot know which arguments its user has seen.
    if review.status == "open" and review.revision != (revision or 0):
        output.print_review(review)
        raise SteadError(f"Nothing was recorded. To approve these arguments, add --revision {review.revision}.")
    edited = None
    if changes is not None:
        edited = {**(review.arguments or {}), **changes}
    _decide(review, by, verdict="approve", arguments=edited, text=text)


@app.command()
def reject(
    target: Target,
    text: Comment = None,
    stop: Annotated[bool, typer.Option("--stop", help="End the run as well.")] = False,
    by: By = None,
) -> None:
    """Reject a call. The model is told, and goes on."""
    _decide(_find(target), by, verdict="reject", text=text, stop=stop)


@app.command()
def answer(
    target: Annotated[str, typer.Argument(metavar="REVIEW|RUN")],
    text: str,
    by: By = None,
    untrusted: Annotated[bool, typer.Option("--untrusted", help="An outsider wrote the text.")] = False,
    attach: Annotated[list[Path] | None, typer.Option(help="A file to send with a message. Repeat for more.")] = None,
) -> None:
    """Answer a question, settle an outcome (happened or not_happened), or send a run a message."""
    from stead.cli import output

    if target.startswith("run_") and text not in ("happened", "not_happened"):
        receiver = connect().message(target, text, attachments=attach or (), untrusted=untrusted)
        output.say(f"Sent to {receiver.id}.")
        for review in receiver.reviews:
            if review.staff:
                output.warn(f"A message does not answer the question for staff. Use: stead answer {review.id} TEXT")
    elif attach:
        raise SteadError("Only a message takes --attach. Give the run's id in place of the review's.")
    elif (review := _find(target)).kind != "outcome":
        _decide(review, by, verdict="answer", text=text, untrusted=untrusted)
    elif text in ("happened", "not_happened"):
        _decide(review, by, verdict=text, untrusted=untrusted)
    else:
        raise SteadError("Answer an outcome review with happened or not_happened.")


def _find(target: str) -> "Review":
    if not target.startswith("run_"):
        return connect().review(target)
    waiting = connect().get(target).reviews
    if len(waiting) != 1:
        raise SteadError(f"That run has {len(waiting)} open reviews. Name one from `stead reviews`.")
    return waiting[0]


def _decide(review: "Review", by: str | None, **ruling: Any) -> None:
    from stead.cli import follow, output

    decided = connect().decide(review, by=by or follow.whoami(review), **ruling)
    line = f"Recorded {ruling['verdict']}: {output.exact(review.summary)}"
    if ruling.get("arguments"):
        line += f" (edited to {output.exact(ruling['arguments'])})"
    output.say(line)
    if decided.status == "open":
        output.say(follow.still_needed(decided))
