"""The command that settles a pending call."""

from typing import Annotated

import typer

from stead.cli.common import OtherTenant, connect
from stead.core.errors import SteadError

app = typer.Typer()


@app.command()
def callback(
    key: str,
    result: Annotated[str | None, typer.Option(help="What the call gave, as JSON.")] = None,
    error: Annotated[str | None, typer.Option(help="Why it did not happen.")] = None,
    tenant: OtherTenant = None,
) -> None:
    """Settle a pending call. `stead show` gives its key."""
    from stead.cli import follow, output

    if (result is None) == (error is None):
        raise SteadError("Give either --result or --error.")
    value = None if result is None else follow.parse_json(result, "--result")
    connect().callback(key, result=value, error=error, tenant=tenant)
    output.say("Received. It settles the call that has this key, or else the next one that does.")
