"""The `stead` command. Commands import what they need when they run, so that `--help` is quick."""

import sys

import typer

from stead.cli import (
    bulk,
    callbacks,
    common,
    consents,
    doctor,
    evals,
    files,
    incidents,
    init,
    keys,
    memory,
    people,
    reviews,
    runs,
    servers,
    slack,
    stats,
    tokens,
    triggers,
)
from stead.core.errors import SteadError
from stead.core.text import visible

app = typer.Typer(
    help="Run AI agents that take real actions.",
    callback=common.close_afterwards,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for group in (init, servers, doctor, runs, files, bulk, incidents, reviews, callbacks, tokens, stats):
    app.add_typer(group.app)
app.add_typer(keys.app, name="keys")
app.add_typer(people.app, name="people")
app.add_typer(consents.app, name="consents")
app.add_typer(slack.app, name="slack")
app.add_typer(evals.app, name="eval")
app.add_typer(memory.app, name="memory")
app.add_typer(triggers.schedules, name="schedules")
app.add_typer(triggers.deliveries, name="deliveries")


def main() -> None:
    try:
        app(prog_name="stead")
    except SteadError as error:
        sys.exit("stead: " + visible(str(error), keep="\n"))
