"""The clients' operations on files."""

from stead.client.exchange import Exchange, Steps
from stead.client.operations import Moment, id_of, items
from stead.client.reading import read
from stead.core.records import Run, RunFile


def files(
    api: Exchange, run: Run | str, *, tenant: str | None = None, since: Moment = None, until: Moment = None
) -> Steps[list[RunFile]]:
    """The files of the run's whole conversation, oldest first. `run.files` has only those of the run."""
    query = {"tenant": tenant, "since": since, "until": until}
    return [read(RunFile, each) for each in (yield from items(api, "runs", id_of(run), "files", query=query))]


def download(api: Exchange, run: Run | str, file: RunFile | str) -> Steps[bytes]:
    """The bytes of a file of the run's conversation."""
    data: bytes = yield from api.call("GET", ["runs", id_of(run), "files", id_of(file)], raw=True)
    return data
