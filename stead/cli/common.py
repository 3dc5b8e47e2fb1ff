"""What commands share. It is imported for `--help` too, so it loads the client only when asked."""

import re
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from stead.client import Client


def _parse_time(text: str) -> datetime:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter("Give a date or a time, such as 2027-01-31 or 2027-01-31T09:00+01:00.") from None
    if moment.tzinfo is None:
        return moment.replace(tzinfo=UTC)
    return moment


def _parse_past(text: str) -> datetime:
    """Read a time, or how long ago it was."""
    if ago := re.fullmatch(r"([0-9]{1,4})([smhd])", text):
        unit = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days"}[ago[2]]
        return datetime.now(UTC) - timedelta(**{unit: int(ago[1])})
    try:
        return _parse_time(text)
    except typer.BadParameter as error:
        raise typer.BadParameter(f"{error.message} Or say how long ago: 90s, 15m, 1h or 7d.") from None


OtherTenant = Annotated[str | None, typer.Option(help="For the operator. By default, the key's own.")]
TenantFilter = Annotated[str | None, typer.Option(help="For the operator, who by default sees every tenant.")]
Since = Annotated[
    datetime | None,
    typer.Option(
        parser=_parse_past, metavar="TIME", help="From this time on, in UTC by default, or since 15m, 1h or 7d."
    ),
]
Until = Annotated[datetime | None, typer.Option(parser=_parse_past, metavar="TIME", help="Before this time, likewise.")]
ExpiresAt = Annotated[
    datetime | None, typer.Option(parser=_parse_time, metavar="TIME", help="When it stops working. UTC by default.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]

FOLLOW_RETRY_SECONDS = 120
"""The seconds of outage that a command rides out once it follows a run. Before that, a person wants to hear at once."""


_open_clients = ExitStack()


def close_afterwards(command: typer.Context) -> None:
    command.call_on_close(_open_clients.close)


def connect(retry_seconds: float = 3) -> "Client":
    """A client that lasts as long as the command."""
    from stead.client import Client

    return _open_clients.enter_context(Client(retry_seconds=retry_seconds))


def sign_in_link(client: "Client") -> str:
    return f"{client.url}{client.request('POST', 'sign-in-links')['path']}"
