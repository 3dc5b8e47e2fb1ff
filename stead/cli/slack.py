"""Commands for deciding reviews in Slack."""

from typing import Annotated

import typer

from stead.cli.common import connect

app = typer.Typer(help="Set up the Slack app, and link people to Slack users.", no_args_is_help=True)

PersonId = Annotated[str, typer.Argument(help="From `stead people list`.")]


@app.command()
def manifest(
    url: Annotated[str | None, typer.Option(help="The API's public address. Without it, Socket Mode is used.")] = None,
    link_by_email: Annotated[bool, typer.Option("--link-by-email", help="Add the scopes that read emails.")] = False,
) -> None:
    """Print the manifest to create the Slack app from."""
    from stead.cli import output
    from stead.slack.manifest import manifest

    if url is not None and not url.startswith("https://"):
        raise typer.BadParameter("Slack sends requests only to an https:// address.", param_hint="--url")
    output.print_json(manifest(url, link_by_email=link_by_email))


@app.command()
def link(
    person_id: PersonId,
    team: Annotated[str, typer.Option(help="The id of their workspace, like T0123ABCD.")],
    user: Annotated[str, typer.Option(help="Their member id, like U0123ABCD.")],
) -> None:
    """Count a Slack user's presses as a person's decisions."""
    from stead.cli import output

    connect().link_slack(person_id, team_id=team, user_id=user)
    output.say(f"Linked {person_id} to {user}.")


@app.command()
def unlink(person_id: PersonId) -> None:
    """Stop counting a person's presses."""
    from stead.cli import output

    connect().unlink_slack(person_id)
    output.say(f"Unlinked {person_id}.")
