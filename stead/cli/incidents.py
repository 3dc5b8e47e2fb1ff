"""Commands for an incident: pausing, and reading the ledger."""

import sys
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from stead.cli.common import AsJson, Since, TenantFilter, Until, connect

if TYPE_CHECKING:
    from stead.client import Pause

app = typer.Typer()

Kind = Annotated[Literal["agent", "tool"], typer.Argument(metavar="agent|tool")]
PausedFor = Annotated[str | None, typer.Option(help="For the operator, who by default means every tenant.")]


@app.command()
def pause(
    kind: Kind,
    name: str,
    reason: Annotated[str | None, typer.Option(help="Shown in the console, and on the runs that wait.")] = None,
    tenant: PausedFor = None,
    as_json: AsJson = False,
) -> None:
    """Let nothing new of an agent or a tool start. A call in flight finishes, and runs wait."""
    from stead.cli import output

    made = connect().pause(kind, name, reason=reason, tenant=tenant)
    if as_json:
        output.print_json(made)
    else:
        output.say(f"The {kind} {name} is paused for {_whom(made)}. `stead unpause` lifts that.")


@app.command()
def unpause(kind: Kind, name: str, tenant: PausedFor = None) -> None:
    """Lift a pause. The runs that waited for it go on."""
    from stead.cli import output

    client = connect()
    client.unpause(kind, name, tenant=tenant)
    left = [each for each in client.pauses(tenant=tenant) if (each.kind, each.name) == (kind, name)]
    if left:
        output.say(f"The {kind} {name} is still paused for {', '.join(map(_whom, left))}.", "yellow")
    else:
        output.say(f"The {kind} {name} is no longer paused.")


@app.command()
def pauses(
    history: Annotated[bool, typer.Option("--history", help="Include those that have been lifted.")] = False,
    tenant: TenantFilter = None,
    since: Since = None,
    until: Until = None,
    as_json: AsJson = False,
) -> None:
    """List the pauses in force, newest first."""
    from stead.cli import output

    found = connect().pauses(history=history, tenant=tenant, since=since, until=until)
    if as_json:
        output.print_json(found)
        return
    rows = []
    for each in found:
        paused = f"{each.paused_at:%Y-%m-%d %H:%M:%S} by {each.paused_by}"
        unpaused = each.unpaused_at and f"{each.unpaused_at:%Y-%m-%d %H:%M:%S} by {each.unpaused_by}"
        rows.append((each.kind, each.name, _whom(each), paused, unpaused, each.reason))
    output.print_table(("kind", "name", "for", "paused (UTC)", "unpaused (UTC)", "reason"), rows, "Nothing is paused.")


@app.command()
def effects(
    tool: str | None = None,
    outcome: str | None = None,
    agent: str | None = None,
    business_id: str | None = None,
    tenant: TenantFilter = None,
    since: Since = None,
    until: Until = None,
    limit: Annotated[int, typer.Option(min=1)] = 20,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print every match as CSV, whatever --limit.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the ledger's writes, newest first."""
    from stead.cli import output
    from stead.core.text import signature, visible

    filters = {"tool": tool, "outcome": outcome, "agent": agent, "business_id": business_id, "tenant": tenant}
    if as_csv and as_json:
        raise typer.BadParameter("Give --csv or --json, not both.")
    if as_csv:
        for text in connect().effects_csv(**filters, since=since, until=until):
            shown = visible(text, keep="\r\n") if sys.stdout.isatty() else text
            sys.stdout.buffer.write(shown.encode())
        return
    found = connect().effects(**filters, since=since, until=until, limit=limit)
    if as_json:
        output.print_json(found)
        return
    rows = []
    for each in found:
        call = output.exact(signature(each.tool, each.arguments, 100))
        at = f"{each.at:%Y-%m-%d %H:%M:%S}"
        rows.append((each.run_id, at, call, each.outcome, each.business_id, ", ".join(each.approvers)))
    output.print_table(("run", "at (UTC)", "effect", "outcome", "business id", "approved by"), rows, "No writes.")


def _whom(made: "Pause") -> str:
    return f"the tenant {made.tenant}" if made.tenant else "every tenant"
