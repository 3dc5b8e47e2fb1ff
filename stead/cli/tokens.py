"""The command that makes an end user's token."""

from typing import Annotated

import typer

from stead.cli.common import AsJson, connect

app = typer.Typer()


@app.command()
def token(
    run: str,
    seconds: Annotated[int | None, typer.Option(help="How long it works. By default, an hour.")] = None,
    as_json: AsJson = False,
) -> None:
    """Make a token with which a browser holds this run's conversation, and print it this once."""
    from stead.cli import output

    issued = connect().token(run, seconds=seconds)
    if as_json:
        output.print_json(issued.model_dump(mode="json"))
    else:
        output.say(issued.token)
