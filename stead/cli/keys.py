"""Commands for API keys."""

from typing import Annotated

import typer

from stead.cli.common import AsJson, ExpiresAt, Since, TenantFilter, Until, connect

app = typer.Typer(help="Make, list and revoke API keys.", no_args_is_help=True)


@app.command()
def create(
    name: str,
    role: Annotated[list[str], typer.Option(help="submit, review or admin. Repeat for more.")],
    tenant: str = "default",
    group: Annotated[list[str] | None, typer.Option(help="A group of reviewers. Repeat for more.")] = None,
    as_json: AsJson = False,
    agent: Annotated[list[str] | None, typer.Option(help="Limit it to this agent. Repeat for more.")] = None,
    expires_at: ExpiresAt = None,
) -> None:
    """Make a key, and print it this once."""
    from stead.cli import output

    body = {"tenant": tenant, "name": name, "roles": role, "groups": group, "agents": agent, "expires_at": expires_at}
    issued = connect().request("POST", "keys", body=body)
    if as_json:
        output.print_json(issued)
    else:
        output.say(issued["key"])


@app.command("list")
def list_keys(tenant: TenantFilter = None, since: Since = None, until: Until = None, as_json: AsJson = False) -> None:
    """List keys, without their secrets."""
    from stead.cli import output

    found = connect().items("keys", query={"tenant": tenant, "since": since, "until": until})
    rows = []
    for key in found:
        roles = " ".join(key["roles"])
        groups = " ".join(key["groups"])
        agents = " ".join(key.get("agents") or ())
        rows.append(
            (key["id"], key["tenant"], key["name"], roles, groups, agents, key.get("expires_at"), key["revoked_at"])
        )
    if as_json:
        output.print_json(found)
    else:
        names = ("key", "tenant", "name", "roles", "groups", "agents", "expires", "revoked")
        output.print_table(names, rows, "No keys but the operator's.")


@app.command()
def revoke(key_id: str) -> None:
    """Revoke a key, with effect at once."""
    from stead.cli import output

    connect().request("DELETE", "keys", key_id)
    output.say(f"Revoked {key_id}.")
