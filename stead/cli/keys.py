"""Commands for API keys."""

from typing import Annotated

import typer

from stead.cli.common import AsJson, Since, TenantFilter, Until, connect

app = typer.Typer(help="Make, list and revoke API keys.", no_args_is_help=True)


@app.command()
def create(
    name: str,
    role: Annotated[list[str], typer.Option(help="submit, review or admin. Repeat for more.")],
    tenant: str = "default",
    group: Annotated[list[str] | None, typer.Option(help="A group of reviewers. Repeat for more.")] = None,
    as_json: AsJson = False,
) -> None:
    """Make a key, and print it this once."""
    from stead.cli import output

    issued = connect().request("POST", "keys", body={"tenant": tenant, "name": name, "roles": role, "groups": group})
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
        rows.append((key["id"], key["tenant"], key["name"], roles, groups, key["revoked_at"]))
    if as_json:
        output.print_json(found)
    else:
        output.print_table(("key", "tenant", "name", "roles", "groups", "revoked"), rows, "No keys but the operator's.")


@app.command()
def revoke(key_id: str) -> None:
    """Revoke a key, with effect at once."""
    from stead.cli import output

    connect().request("DELETE", "keys", key_id)
    output.say(f"Revoked {key_id}.")
