"""Commands for users' sign-ins to MCP servers."""

from typing import Annotated

import typer

from stead.cli.common import AsJson, OtherTenant, Since, Until, connect

app = typer.Typer(help="See, confirm and end users' sign-ins to MCP servers.", no_args_is_help=True)


@app.command("list")
def list_consents(
    user: Annotated[str | None, typer.Option(help="Only this user's.")] = None,
    tenant: OtherTenant = None,
    since: Since = None,
    until: Until = None,
    as_json: AsJson = False,
) -> None:
    """List which users have signed in to which servers."""
    from stead.cli import output

    found = connect().consents(user=user, tenant=tenant, since=since, until=until)
    if as_json:
        output.print_json([consent.model_dump(mode="json") for consent in found])
        return
    rows = [(each.user, each.server, f"{each.created_at:%Y-%m-%d %H:%M:%S} UTC") for each in found]
    output.print_table(("user", "server", "since"), rows, "Nobody has signed in to an MCP server.")


@app.command()
def confirm(ticket: str, user: Annotated[str, typer.Option(help="Whose browser brought the ticket.")]) -> None:
    """Finish a sign-in to a server that has a confirm_url, as your app does."""
    from stead.cli import output

    connect().confirm_consent(ticket, user=user)
    output.say("Confirmed.")


@app.command()
def delete(
    user: str,
    server: Annotated[str | None, typer.Option(help="Its URL, as listed. By default, every server.")] = None,
    tenant: OtherTenant = None,
) -> None:
    """Delete a user's tokens, so that their next run asks them to sign in."""
    from stead.cli import output

    connect().delete_consents(user, server=server, tenant=tenant)
    output.say("Deleted. The provider still lists Stead until the user removes it there.")
