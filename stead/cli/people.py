"""Commands for the people who sign in through single sign-on."""

import typer

from stead.cli.common import AsJson, Since, TenantFilter, Until, connect

app = typer.Typer(help="List and disable the people who have signed in.", no_args_is_help=True)


@app.command("list")
def list_people(tenant: TenantFilter = None, since: Since = None, until: Until = None, as_json: AsJson = False) -> None:
    """List people, with their roles and groups."""
    from stead.cli import output

    found = connect().items("people", query={"tenant": tenant, "since": since, "until": until})
    if as_json:
        output.print_json(found)
        return
    rows = [
        (
            each["id"],
            each["tenant"],
            each["email"],
            " ".join(each["roles"]),
            " ".join(each["groups"]),
            (each.get("slack") or {}).get("user_id"),
            each["disabled_at"],
        )
        for each in found
    ]
    columns = ("person", "tenant", "email", "roles", "groups", "slack", "disabled")
    output.print_table(columns, rows, "Nobody has signed in.")


@app.command()
def disable(person_id: str) -> None:
    """Shut a person out, with effect at once."""
    from stead.cli import output

    connect().request("PUT", "people", person_id, "disabled")
    output.say(f"Disabled {person_id}.")


@app.command()
def enable(person_id: str) -> None:
    """Let a disabled person sign in again."""
    from stead.cli import output

    connect().request("DELETE", "people", person_id, "disabled")
    output.say(f"Enabled {person_id}.")
