"""Commands for runs."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from stead.cli.common import FOLLOW_RETRY_SECONDS, AsJson, Since, TenantFilter, Until, connect

if TYPE_CHECKING:
    from stead.client import Run

app = typer.Typer()

RunId = Annotated[str, typer.Argument(metavar="RUN")]
OnConflict = Literal["queue", "join", "message"]

NOT_RESOLVED = 3


@app.command()
def run(
    agent: str,
    goal: str,
    input: Annotated[str | None, typer.Option(help="The run's input, as JSON.")] = None,
    attach: Annotated[list[Path] | None, typer.Option(help="A file for the agent to read. Repeat for more.")] = None,
    untrusted: Annotated[bool, typer.Option("--untrusted", help="An outsider wrote the goal.")] = False,
    business_id: str | None = None,
    user: str | None = None,
    budget: Annotated[str | None, typer.Option(help='Caps to narrow, as JSON: {"usd": "0.10"}.')] = None,
    concurrency_key: Annotated[str | None, typer.Option(help="Only one run with this key is live at a time.")] = None,
    on_conflict: Annotated[OnConflict | None, typer.Option(help="If one is live. By default, queue.")] = None,
    detach: Annotated[bool, typer.Option("--detach", help="Print the run's id and return.")] = False,
    as_json: AsJson = False,
) -> None:
    """Start a run and follow it. Exits with 3 unless it ends resolved."""
    from stead.cli import follow, output

    client = connect()
    started = client.submit(
        agent,
        goal,
        input=None if input is None else follow.parse_json(input, "--input"),
        attachments=attach or (),
        untrusted=untrusted,
        business_id=business_id,
        user=user,
        budget=None if budget is None else follow.parse_json(budget, "--budget"),
        concurrency_key=concurrency_key,
        on_conflict=on_conflict,
    )
    if not (card := client.request("GET", "agents", agent))["served"]:
        output.warn(f"No worker serves {card['name']} now. The run waits for one on the queue {card['queue']}.")
    if detach:
        if as_json:
            output.print_json(started)
        else:
            output.say(started.id)
        return
    if as_json:
        ended = follow.follow_quietly(connect(FOLLOW_RETRY_SECONDS), started.id)
        output.print_json(ended)
    else:
        output.say(f"{started.id} (Ctrl-C leaves it running)", "dim")
        ended = follow.follow(connect(FOLLOW_RETRY_SECONDS), started.id)
        output.print_run(ended)
    raise typer.Exit(0 if ended.status == "resolved" else NOT_RESOLVED)


@app.command()
def runs(
    agent: str | None = None,
    status: str | None = None,
    reason: str | None = None,
    business_id: str | None = None,
    user: str | None = None,
    tenant: TenantFilter = None,
    since: Since = None,
    until: Until = None,
    limit: Annotated[int, typer.Option(min=1)] = 20,
    as_json: AsJson = False,
) -> None:
    """List runs, newest first."""
    from stead.cli import output

    found = connect().runs(
        agent=agent,
        status=status,
        reason=reason,
        business_id=business_id,
        user=user,
        tenant=tenant,
        since=since,
        until=until,
        limit=limit,
    )
    if as_json:
        output.print_json(found)
        return
    rows = [(run.id, run.agent, run.status, run.reason, f"{run.usage.usd:.4f}", run.goal[:50]) for run in found]
    output.print_table(("run", "agent", "status", "reason", "usd", "goal"), rows, "No runs.")


@app.command()
def agents(tenant: TenantFilter = None, since: Since = None, until: Until = None, as_json: AsJson = False) -> None:
    """List the agents and gateways that workers have published, with their tools."""
    from stead.cli import output

    found = connect().items("agents", query={"tenant": tenant, "since": since, "until": until})
    if as_json:
        output.print_json(found)
        return
    shown = ("name", "effect", "approval", "trusted", "version")
    rows = []
    for agent in found:
        label = f"{agent['name']} (gateway)" if agent.get("gateway") else agent["name"]
        for tool in agent["tools"] or [{}]:  # An agent without tools still gets a row.
            rows.append((label, *(tool.get(name) for name in shown)))
    output.print_table(("agent", "tool", *shown[1:]), rows, "No worker has published an agent yet.")
    for agent in found:
        if servers := ", ".join(agent.get("per_user_servers", ())):
            output.say(f"{agent['name']} also has the tools that are listed for each run's user by: {servers}")


@app.command()
def show(
    run_id: RunId,
    follow: Annotated[bool, typer.Option("--follow", help="Keep following until the run ends.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show a run's steps, ending and effects."""
    from stead.cli import follow as following
    from stead.cli import output

    found = connect().get(run_id)
    if follow and as_json:
        found = following.follow_quietly(connect(FOLLOW_RETRY_SECONDS), run_id)
    elif follow:
        found = following.follow(connect(FOLLOW_RETRY_SECONDS), run_id)
    elif not as_json:
        for event in connect().events(run_id):
            output.print_event(event)
    print_in_full(found, as_json)


@app.command()
def undo(run_id: RunId, as_json: AsJson = False) -> None:
    """Undo an ended run's effects, newest first. Exits with 3 if any is left."""
    undone = connect(FOLLOW_RETRY_SECONDS).wait(connect().undo(run_id))
    print_in_full(undone, as_json)
    raise typer.Exit(NOT_RESOLVED if undone.undo and undone.undo.not_undone else 0)


@app.command()
def fork(
    run_id: RunId,
    step: Annotated[int, typer.Option(help="The last step to keep. 0 keeps only the goal.")],
    text: Annotated[str | None, typer.Option(help="A new message for the model to read first.")] = None,
    detach: Annotated[bool, typer.Option("--detach", help="Print the fork's id and return.")] = False,
) -> None:
    """Start a live run from a step of another, and follow it. Every write in it asks."""
    from stead.cli import follow, output

    forked = connect().fork(run_id, step, text=text).id
    output.say(forked)
    if not detach:
        output.print_run(follow.follow(connect(FOLLOW_RETRY_SECONDS), forked))


def print_in_full(run: "Run", as_json: bool) -> None:
    from stead.cli import output

    if as_json:
        output.print_json(run)
        return
    output.print_run(run)
    for review in run.reviews:
        output.print_review(review)
