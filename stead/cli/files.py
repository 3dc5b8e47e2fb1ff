"""Commands for a run's files."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from stead.cli.common import AsJson, Since, TenantFilter, Until, connect
from stead.core.errors import SteadError

app = typer.Typer()

RunId = Annotated[str, typer.Argument(metavar="RUN")]


@app.command()
def files(
    run_id: RunId, tenant: TenantFilter = None, since: Since = None, until: Until = None, as_json: AsJson = False
) -> None:
    """List the files of a run's conversation: its attachments, and what its tools have returned."""
    from stead.cli import output

    found = connect().files(run_id, tenant=tenant, since=since, until=until)
    if as_json:
        output.print_json(found)
        return
    rows = [(file.id, file.name, file.media_type, f"{file.size:,}", file.tool or file.source) for file in found]
    output.print_table(("file", "name", "type", "bytes", "from"), rows, "No files.")


@app.command()
def download(
    run_id: RunId,
    file: Annotated[str, typer.Argument(help="Its id, or its name for the newest of that name.")],
    out: Annotated[Path | None, typer.Option(help="A file, a folder, or - for standard output.")] = None,
) -> None:
    """Save a file of a run's conversation: by default here, under its own name. It replaces no file."""
    from stead.cli import output
    from stead.files.file import safe_name

    client = connect()
    found = next((each for each in reversed(client.files(run_id)) if file in (each.id, each.name)), None)
    if found is None:
        raise SteadError(f"{run_id} has no file {file}. `stead files {run_id}` lists them.")
    data = client.download(run_id, found)
    if out == Path("-"):
        if sys.stdout.isatty():
            raise SteadError("A file's bytes could disturb a terminal. Send them to a pipe, or give --out a path.")
        sys.stdout.buffer.write(data)
        return
    path = out or Path()
    if path.is_dir():
        path /= safe_name(found.name)
    try:
        with path.open("xb") as saved:
            saved.write(data)
    except OSError as error:
        raise SteadError(f"Cannot write {path}: {error.strerror}. Give another --out.") from error
    output.say(str(path))
