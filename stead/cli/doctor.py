"""`stead doctor`."""

from typing import Annotated

import typer

app = typer.Typer()

_STYLES = {"ok": "green", "note": "yellow", "skip": "dim", "FAIL": "bold red"}


@app.command()
def doctor(
    agents: Annotated[str | None, typer.Argument(help="A Python file or module, or a YAML file.")] = None,
    tenant: Annotated[str, typer.Option(help="Whose secrets hold the models' keys.")] = "default",
) -> None:
    """Check the servers, the sandbox and each agent's model, for a few cents. Exits with 1 if a check fails."""
    from stead import eventloop
    from stead.cli.environment import settings_with_stack
    from stead.cli.output import say
    from stead.doctor.findings import Finding
    from stead.doctor.visit import visit
    from stead.worker.loading import load_agents

    failed = []

    def show(found: Finding | str) -> None:
        if isinstance(found, str):
            say(f"\n{found}", "bold")
            return
        say(f"{found.status:<5} {found.subject}: {found.text}", _STYLES[found.status])
        if found.status == "FAIL":
            failed.append(found)

    loaded = load_agents(agents)[1] if agents else []
    eventloop.run(visit(loaded, settings_with_stack("STEAD_DATABASE_URL"), tenant, show))
    show(f"Checks that failed: {len(failed)}." if failed else "No check failed.")
    raise typer.Exit(1 if failed else 0)
