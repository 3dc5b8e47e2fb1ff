"""An isolated Stead for an eval or a user's test: throwaway servers, an API and workers."""

import secrets
import tempfile
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from temporalio.client import Client

from stead.agent import Agent
from stead.api import app
from stead.gateway.declaration import Gateway
from stead.local.postgres import Postgres
from stead.local.service import stop_together, wait_until_ready
from stead.local.temporal import Temporal as TemporalServer
from stead.model.protocol import ModelClient
from stead.settings import Settings
from stead.temporal import Temporal
from stead.worker import serve


@dataclass(frozen=True)
class Servers:
    database_url: str
    temporal_address: str


@contextmanager
def throwaway() -> Iterator[Servers]:
    """Start a new Temporal and Postgres on loopback, whatever the environment names, and delete them afterwards."""
    with tempfile.TemporaryDirectory(prefix="stead-throwaway-") as home:
        temporal = TemporalServer(Path(home, "temporal"))
        postgres = Postgres(Path(home, "postgres"))
        try:
            temporal.launch()
            postgres.launch()
            wait_until_ready([temporal, postgres])
            yield Servers(postgres.url, temporal.address)
        finally:
            temporal.kill()  # It would wait for long polls, and its data is not wanted.
            stop_together([postgres])


class _IsolatedSettings(Settings):
    @property
    def traces(self) -> bool:
        """Turn tracing off, since these runs do not belong among a deployment's traces."""
        return False

    @property
    def fires_schedules(self) -> bool:
        """No run starts by the clock in an eval or a test. A schedule can still be triggered."""
        return False

    @property
    def uses_slack(self) -> bool:
        """An eval or a test posts no reviews, and takes no presses that are meant for the deployment."""
        return False


@dataclass(frozen=True)
class Api:
    url: str
    key: str
    """The operator's API key."""
    settings: Settings
    temporal: Temporal

    def worker(
        self, agents: Sequence[Agent | Gateway], model: ModelClient
    ) -> AbstractAsyncContextManager[serve.Running]:
        """Run a worker in this process, on a task queue of its own."""
        queue = f"apart-{secrets.token_hex(6)}"
        return serve.serving(agents, queue, self.settings, temporal=self.temporal, model=model)


@asynccontextmanager
async def serving_api(
    servers: Servers, provider: Any = "anthropic", encryption_key: str | None = None
) -> AsyncIterator[Api]:
    key = secrets.token_urlsafe(32)
    # Neither the settings nor the client read the environment, which may name a deployment.
    settings = _IsolatedSettings.model_construct(
        database_url=servers.database_url,
        api_key=key,
        model_provider=provider,
        encryption_key=encryption_key,
        janitor_seconds=0,
        drain_seconds=0.2,
    )
    temporal = Temporal(await Client.connect(servers.temporal_address), settings)
    async with app.serving(settings, "127.0.0.1", 0, temporal) as url:
        settings.url = url  # Workers make callback URLs from it.
        yield Api(url, key, settings, temporal)
