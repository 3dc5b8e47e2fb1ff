"""Commands for runs."""

import base64
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

import typer

from stead.core.errors import SteadError

app = typer.Typer()

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
RunId = Annotated[str, typer.Argument(metavar="RUN")]

NOT_RESOLVED = 3


@app.command()
def run(
    agent: str,
    goal: str,
    input: Annotated[str | None, typer.Option(help="The run's input, as JSON.")] = None,
    attach: Annotated[list[Path] | None, typer.Option(help="A PDF, image or text file. Repeat for more.")] = None,
    untrusted: Annotated[bool, typer.Option("--untrusted", help="An outsider wrote the goal.")] = False,
    business_id: str | None = None,
    user: str | None = None,
    budget: Annotated[str | None, typer.Option(help='Caps to narrow, as JSON: {"usd": "0.10"}.')] = None,
    detach: Annotated[bool, typer.Option("--detach", help="Print the run's id and return.")] = False,
    as_json: AsJson = False,
) -> None:
    """Start a run and follow it. Exits with 3 unless it ends resolved."""
    from stead.cli import follow, output
    from stead.cli.remote import Remote

    body: dict[str, Any] = {
        "input": input and follow.parse_json(input, "--input"),
        "budget": budget and follow.parse_json(budget, "--budget"),
        "attachments": [_attachment(path) for path in attach or ()],
    }
    remote = Remote.find()
    started = remote.post(
        "runs", agent=agent, goal=goal, untrusted=untrusted, business_id=business_id, user=user, **body
    )
    if not (card := remote.get("agents", agent))["served"]:
        typer.echo(
            f"No worker serves {card['name']} now. The run waits for one on the queue {card['queue']}.", err=True
        )
    if detach:
        output.print_json(started) if as_json else output.say(started["id"])
        return
    if as_json:
        ended = follow.quietly(remote, started["id"])
        output.print_json(ended)
    else:
        output.say(f"{started['id']} (Ctrl-C leaves it running)", "dim")
        ended = follow.follow(remote, started["id"])
        output.print_run(ended)
    raise typer.Exit(0 if ended["status"] == "resolved" else NOT_RESOLVED)


@app.command()
def runs(
    agent: str | None = None,
    status: str | None = None,
    reason: str | None = None,
    business_id: str | None = None,
    user: str | None = None,
    limit: Annotated[int, typer.Option(min=1)] = 20,
    as_json: AsJson = False,
) -> None:
    """List runs, newest first."""
    from stead.cli import output
    from stead.cli.remote import Remote

    filters = {"agent": agent, "status": status, "reason": reason, "business_id": business_id, "user": user}
    found = list(islice(Remote.find().every("runs", limit=min(limit, 200), **filters), limit))
    if as_json:
        output.print_json(found)
        return
    rows = [
        (r["id"], r["agent"], r["status"], r["reason"], f"{float(r['usage']['usd']):.4f}", r["goal"][:50])
        for r in found
    ]
    output.print_table(("run", "agent", "status", "reason", "usd", "goal"), rows, "No runs.")


@app.command()
def agents(as_json: AsJson = False) -> None:
    """List the agents that workers have published, with their tools."""
    from stead.cli import output
    from stead.cli.remote import Remote

    found = list(Remote.find().every("agents"))
    if as_json:
        output.print_json(found)
        return
    shown = ("name", "effect", "approval", "trusted", "version")
    rows = [(a["name"], *(tool.get(name) for name in shown)) for a in found for tool in a["tools"] or [{}]]
    output.print_table(("agent", "tool", *shown[1:]), rows, "No worker has published an agent yet.")


@app.command()
def show(
    run_id: RunId,
    follow: Annotated[bool, typer.Option("--follow", help="Keep following until the run ends.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show a run's steps, ending and effects."""
    from stead.cli import follow as following
    from stead.cli import output
    from stead.cli.remote import Remote

    remote = Remote.find()
    if as_json:
        if follow:
            following.quietly(remote, run_id)
        output.print_json(remote.get("runs", run_id))
        return
    if follow:
        following.follow(remote, run_id)
    else:
        for event in remote.every("runs", run_id, "events"):
            output.print_event(event)
    _print(remote.get("runs", run_id), as_json)


@app.command()
def cancel(run_id: RunId, as_json: AsJson = False) -> None:
    """Stop a run. A write in flight finishes first."""
    from stead.cli.remote import Remote

    remote = Remote.find()
    remote.post("runs", run_id, "cancel")
    _print(remote.get("runs", run_id, wait=30), as_json)


@app.command()
def undo(run_id: RunId, as_json: AsJson = False) -> None:
    """Undo an ended run's effects, newest first. Exits with 3 if any is left."""
    from stead.cli.remote import Remote

    remote = Remote.find()
    undoing = remote.post("runs", run_id, "undo")
    while undoing["undo"]["status"] == "running":
        undoing = remote.get("runs", run_id, wait=30)
    _print(undoing, as_json)
    raise typer.Exit(NOT_RESOLVED if undoing["undo"]["not_undone"] else 0)


@app.command()
def fork(
    run_id: RunId,
    step: Annotated[int, typer.Option(help="The last step to keep. 0 keeps only the goal.")],
    text: Annotated[str | None, typer.Option(help="A new message for the model to read first.")] = None,
    detach: Annotated[bool, typer.Option("--detach", help="Print the fork's id and return.")] = False,
) -> None:
    """Start a live run from a step of another, and follow it. Every write in it asks."""
    from stead.cli import follow, output
    from stead.cli.remote import Remote

    remote = Remote.find()
    forked = remote.post("runs", run_id, "fork", step=step, text=text)["id"]
    output.say(forked)
    if not detach:
        output.print_run(follow.follow(remote, forked))


def _print(run: dict[str, Any], as_json: bool) -> None:
    from stead.cli import output

    if as_json:
        output.print_json(run)
        return
    output.print_run(run)
    for review in run["reviews"]:
        output.print_review(review)


def _attachment(path: Path) -> dict[str, str]:
    try:
        if path.stat().st_size > 7_000_000:
            raise SteadError(f"{path} is too large to attach. The limit is 7 MB.")
        return {"name": path.name[-200:], "data": base64.b64encode(path.read_bytes()).decode()}
    except OSError as error:
        raise SteadError(f"Cannot read {path}: {error.strerror}.") from error
