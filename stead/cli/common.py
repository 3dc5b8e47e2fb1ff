"""What commands share. It is imported for `--help` too, so it loads the client only when asked."""

from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from stead.client import Client

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]

FOLLOWING = 120
"""The seconds of outage that a command rides out once it follows a run. Before that, a person wants to hear at once."""


def connect(retry_seconds: float = 3) -> "Client":
    from stead.client import Client

    return Client(retry_seconds=retry_seconds)


def sign_in_link(client: "Client") -> str:
    return f"{client.url}{client.request('POST', 'sign-in-links')['path']}"
