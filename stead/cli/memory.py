"""Commands for long-term memory."""

from typing import Annotated, Any

import typer

from stead.cli.common import AsJson, OtherTenant, Since, Until, connect
from stead.core.errors import SteadError

app = typer.Typer(help="List, search, add, confirm and delete what agents remember.", no_args_is_help=True)

Run = Annotated[str | None, typer.Option(help="A run's id. Its sub-agents' runs count too.")]
Kind = Annotated[str | None, typer.Option(help="fact, episode or procedure.")]
Limit = Annotated[int, typer.Option(min=1)]


@app.command("list")
def list_memories(
    user: str | None = None,
    agent: str | None = None,
    run: Run = None,
    kind: Kind = None,
    key: str | None = None,
    tainted: Annotated[bool, typer.Option("--tainted", help="Only those that wait to be confirmed.")] = False,
    superseded: Annotated[bool, typer.Option("--superseded", help="Also those that are no longer current.")] = False,
    since: Since = None,
    until: Until = None,
    limit: Limit = 100,
    tenant: OtherTenant = None,
    as_json: AsJson = False,
) -> None:
    """List entries, newest first."""
    filters = {"user": user, "agent": agent, "run_id": run, "kind": kind, "key": key, "tenant": tenant}
    query = filters | {"tainted": tainted or None, "superseded": superseded, "since": since, "until": until}
    _print(connect().items("memories", query=query, limit=limit), as_json)


@app.command()
def search(
    query: str,
    user: str | None = None,
    agent: str | None = None,
    kind: Kind = None,
    since: Since = None,
    until: Until = None,
    limit: Limit = 10,
    tenant: OtherTenant = None,
    as_json: AsJson = False,
) -> None:
    """Search the scope of one --user or one --agent, by key and by words."""
    parameters = {
        "q": query,
        "user": user,
        "agent": agent,
        "kind": kind,
        "since": since,
        "until": until,
        "limit": limit,
        "tenant": tenant,
    }
    _print(connect().request("GET", "memories", query=parameters)["items"], as_json)


@app.command()
def add(
    text: Annotated[str | None, typer.Argument()] = None,
    user: str | None = None,
    agent: str | None = None,
    kind: Annotated[str | None, typer.Option(help="fact or procedure.")] = None,
    key: str | None = None,
    run: Annotated[str | None, typer.Option(help="Promote this successful run to a procedure.")] = None,
    lifetime: Annotated[float | None, typer.Option(help="In seconds. By default, 90 days.")] = None,
    tenant: OtherTenant = None,
    as_json: AsJson = False,
) -> None:
    """Add an entry to the scope of one --user or one --agent."""
    scope = {"user": user, "agent": agent, "tenant": tenant}
    entry = {"text": text, "kind": kind, "key": key, "run_id": run, "lifetime": lifetime}
    _print(connect().request("POST", "memories", body=scope | entry), as_json)


@app.command()
def confirm(memory_id: str, as_json: AsJson = False) -> None:
    """Vouch for an entry, so that it taints no run."""
    _print(connect().request("POST", "memories", memory_id, "confirm"), as_json)


@app.command()
def delete(
    memory_id: Annotated[str | None, typer.Argument()] = None,
    user: str | None = None,
    agent: str | None = None,
    run: Run = None,
    tenant: OtherTenant = None,
) -> None:
    """Delete one entry, or everything from a --run, about a --user or of an --agent."""
    from stead.cli import output

    named = {"user": user, "agent": agent, "run_id": run, "tenant": tenant}
    filters = {name: value for name, value in named.items() if value is not None}
    if bool(memory_id) == bool(filters.keys() - {"tenant"}):
        raise SteadError("Give either an entry's id, or --run, --user or --agent.")
    if memory_id:
        connect().request("DELETE", "memories", memory_id)
        output.say(f"Deleted {memory_id}.")
    else:
        count = connect().request("DELETE", "memories", query=filters)["deleted"]
        output.say(f"Deleted {count}.")


def _print(found: Any, as_json: bool) -> None:
    from stead.cli import output

    if as_json:
        output.print_json(found)
        return
    entries = found if isinstance(found, list) else [found]
    rows = [_row(entry) for entry in entries]
    output.print_table(("memory", "kind", "scope", "key", "source", "state", "text"), rows, "Nothing is remembered.")


def _row(entry: dict[str, Any]) -> tuple[Any, ...]:
    scope = entry["scope"]  # "user" or "agent", which is also the field that names the owner.
    owner = f"{scope} {entry[scope]}"
    return (entry["id"], entry["kind"], owner, entry["key"], entry["source"], _state(entry), entry["text"])


def _state(entry: dict[str, Any]) -> str:
    marks = {"superseded": "superseded_by", "tainted": "taint", "confirmed": "confirmed_at"}
    return ", ".join(word for word, field in marks.items() if entry[field])
