"""Commands that run Stead."""

import contextlib
import shlex
from pathlib import Path
from typing import Annotated

import typer

from stead.cli.common import connect, sign_in_link
from stead.core.errors import SteadError

app = typer.Typer()

_AGENTS = "A Python file or module, whose top-level agents and gateways are served, or a YAML file."
Port = Annotated[int, typer.Option(min=1, max=65535)]


@app.command()
def demo() -> None:
    """Watch a refund survive a killed worker and wait for your approval."""
    from stead.cli.demo import run_demo

    run_demo()


@app.command()
def up(
    agents: Annotated[str | None, typer.Argument(help=_AGENTS)] = None,
    port: Port = 8000,
    temporal_port: Annotated[int, typer.Option(min=1, max=64535, help="Its web UI is 1000 above.")] = 7233,
    workers: Annotated[int, typer.Option(min=0)] = 1,
    reload: Annotated[bool, typer.Option("--reload", help="Replace the workers when the agents are edited.")] = False,
    scripted: Annotated[
        Path | None, typer.Option(metavar="CASES", help="These eval cases' replies stand in for the model.")
    ] = None,
) -> None:
    """Run Temporal, Postgres, the API and workers on this machine."""
    from stead.cli.output import say
    from stead.local.stack import Stack
    from stead.settings import Settings

    if reload and not (agents and workers):
        raise SteadError("--reload needs a worker with agents to watch, as in: stead up agents.py --reload")
    home = Settings.load().home
    if scripted and not (agents and workers):
        raise SteadError("--scripted needs a worker with agents, as in: stead up agents.py --scripted cases.yaml")
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as held:
        model_env: dict[str, str] = {}
        goal = "a goal"
        if scripted:
            from stead.cli.scripted import scripted_model

            model_env, goal = held.enter_context(scripted_model(scripted))
        stack = held.enter_context(
            Stack(home, agents, port=port, temporal_port=temporal_port, workers=workers, env=model_env, reload=reload)
        )
        link = _first_link(stack.url, stack.api_key)
        say("Stead is up. Ctrl-C stops it.", "bold green")
        say(f"  Console   {link}")
        say(f"  API       {stack.url}/docs")
        if stack.temporal_ui_url:
            say(f"  Temporal  {stack.temporal_ui_url}")
        say(f"  Data      {stack.home}")
        say("The console's link signs one browser in. `stead console` prints another.")
        if scripted:
            say(f"The replies in {scripted} stand in for the model. The tools are real.")
        if agents and workers:
            _show_what_is_served(stack.url, stack.api_key, stack.home, goal)
        else:
            say("No worker is running. In this folder, start one with `stead worker AGENTS`.")
        stack.supervise()


def _show_what_is_served(url: str, api_key: str, home: Path, goal: str) -> None:
    from stead.cli import gateways
    from stead.cli.output import say
    from stead.client import Client
    from stead.core.records import AgentCard

    served = []
    try:
        with Client(url, api_key, retry_seconds=3) as client:
            served = [AgentCard.model_validate(card) for card in client.items("agents") if card["served"]]
            for card in served:
                if card.gateway:
                    gateways.show(client, card, home)
    except SteadError as error:  # The stack is up, and stays so.
        say(f"Any gateways could not be listed: {error}", "yellow")
    if served and all(card.gateway for card in served):
        say("Decide what asks in the console or, in this folder, with `stead reviews` and `stead approve`.")
    else:
        say(f"In this folder, try `stead run AGENT {shlex.quote(goal)}`. `stead env` prints the API key.")


def _first_link(url: str, api_key: str) -> str:
    from stead.client import Client

    try:
        with Client(url, api_key, retry_seconds=3) as client:
            return sign_in_link(client)
    except SteadError as error:
        return f"{url}/ (no sign-in link: {error})"


@app.command()
def console() -> None:
    """Print a link that signs one browser in to the console, with your key's roles."""
    from stead.cli.output import say

    say(sign_in_link(connect()))


@app.command()
def worker(
    agents: Annotated[str, typer.Argument(help=_AGENTS)],
    queue: Annotated[str | None, typer.Option(help="The task queue. By default, the module's name.")] = None,
    health_host: str = "127.0.0.1",
    health_port: Annotated[int | None, typer.Option(min=1, max=65535, help="Serve /healthz and /readyz.")] = None,
) -> None:
    """Serve agents. SIGTERM drains."""
    from stead.cli.environment import settings_with_stack, start_logging
    from stead.local import overlap

    with overlap.importing():
        from stead.worker.process import run_worker

    start_logging()
    run_worker(agents, queue, settings_with_stack("STEAD_DATABASE_URL"), health_host, health_port)


@app.command()
def api(host: str = "127.0.0.1", port: Port = 8000) -> None:
    """Serve the REST API."""
    from stead.cli.environment import settings_with_stack, start_logging
    from stead.local import overlap

    with overlap.importing():
        from stead.api.app import run_api

    start_logging()
    run_api(settings_with_stack("STEAD_DATABASE_URL"), host, port)


@app.command()
def env() -> None:
    """Print KEY=VALUE lines for reaching the local stack."""
    from stead.local.state import read_env
    from stead.settings import Settings

    home = Settings.load().home
    if (found := read_env(home)) is None:
        raise SteadError(f"No stack is running on {home}. Start one with `stead up`.")
    for name, value in found.items():
        print(f"{name}={shlex.quote(value)}")


@app.command()
def migrate(
    reseal: Annotated[bool, typer.Option("--reseal", help="Also encrypt all content under the first key.")] = False,
) -> None:
    """Bring the database schema up to date. The API and workers also do so when they start."""
    import asyncio

    from stead.cli.environment import settings_with_stack
    from stead.store import migrate as schema
    from stead.store import resealing
    from stead.store.database import Database

    settings = settings_with_stack("STEAD_DATABASE_URL")
    url = settings.require_database()
    if reseal and not settings.encryption_key:
        raise SteadError("Set STEAD_ENCRYPTION_KEY to the new key, followed by a comma and any old one.")

    async def apply() -> None:
        db = await Database.connect(url, 1, settings.encryption_key)
        try:
            applied = await schema.migrate(db)
            for name in applied:
                print(f"Applied {name}")
            if not applied:
                print("The schema is up to date.")
            if reseal:
                await resealing.check_key(db)
                print(f"Encrypted {await resealing.reseal(db)} rows under the first key.")
        finally:
            await db.close()

    asyncio.run(apply())
